#include "runtime/interpreter/signature.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "runtime/base/error.h"
#include "runtime/interpreter/host_tensors.h"

namespace onnxcl::interpreter {
namespace {

// Tiles are chosen from hints, so sizes far from them deserve a graph of their own. All small sizes
// count as alike.
bool IsNearHint(int64_t value, int64_t hint) {
  constexpr int64_t kSmallSize = 32;
  constexpr int64_t kLargestRatio = 16;
  value = std::max(value, kSmallSize);
  hint = std::max(hint, kSmallSize);
  return (std::max(value, hint) - 1) / kLargestRatio < std::min(value, hint);
}

class SymbolBinder {
 public:
  explicit SymbolBinder(const std::vector<int64_t>& hints)
      : values_(hints), is_bound_(hints.size()) {}

  bool Bind(Term term, int64_t value) {
    if (!term.is_symbol()) return term.value == value;
    if (is_bound_[term.symbol]) return values_[term.symbol] == value;
    is_bound_[term.symbol] = true;
    values_[term.symbol] = value;
    return IsNearHint(value, term.value);
  }

  std::vector<int64_t> values() && { return std::move(values_); }

 private:
  std::vector<int64_t> values_;
  std::vector<bool> is_bound_;
};

bool MatchType(const TensorPattern& pattern, const Tensor& tensor, SymbolBinder& binder) {
  if (pattern.dtype != tensor.dtype() || pattern.extents.size() != tensor.rank()) return false;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const Term term = pattern.extents[axis];
    const int64_t extent = tensor.extents()[axis];
    if ((term.is_symbol() && extent < 2) || !binder.Bind(term, extent)) return false;
  }
  return true;
}

bool MatchContents(const TensorPattern& pattern, Tensor& tensor, SymbolBinder& binder,
                   ir::Backend& backend) {
  if (pattern.elements.empty() && !pattern.pinned) return true;
  if (tensor.on_device()) tensor = backend.ToHost(tensor);
  for (size_t i = 0; i < pattern.elements.size(); ++i) {
    if (!binder.Bind(pattern.elements[i], tensor.GetInt(static_cast<int64_t>(i)))) return false;
  }
  if (!pattern.pinned) return true;
  const Tensor& pinned = *pattern.pinned;
  return pinned.extents() == tensor.extents() &&
         (pinned.data() == tensor.data() || tensor.size() == 0 ||
          std::memcmp(pinned.data(), tensor.data(), tensor.byte_size()) == 0);
}

}  // namespace

Label NewLabel() {
  static std::atomic<Label> last = kFixed;
  return ++last;
}

std::optional<std::vector<int64_t>> Signature::Match(Frame& frame, ir::Backend& backend) const {
  SymbolBinder binder(hints);
  for (const SlotPattern& pattern : patterns) {
    Held& held = frame.at(pattern.slot);
    const absl::Span<Tensor> tensors = TensorsOf(held.datum);
    if (held.datum.kind != pattern.kind || held.role != pattern.role ||
        tensors.size() != pattern.tensors.size()) {
      return std::nullopt;
    }
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (!MatchType(pattern.tensors[i], tensors[i], binder) ||
          !MatchContents(pattern.tensors[i], tensors[i], binder, backend)) {
        return std::nullopt;
      }
    }
  }
  return std::move(binder).values();
}

Tensor& Signature::TensorAt(TensorPlace place, Frame& frame) const {
  return TensorsOf(frame.at(patterns[place.pattern].slot).datum)[place.item];
}

int SignatureBuilder::Add(Slot slot) {
  Held& held = frame_.at(slot);
  SlotPattern pattern{slot, held.datum.kind, held.role};
  for (const Tensor& tensor : TensorsOf(held.datum)) pattern.tensors.push_back({tensor.dtype()});
  signature_.patterns.push_back(std::move(pattern));
  return static_cast<int>(signature_.patterns.size()) - 1;
}

TensorPattern& SignatureBuilder::PatternAt(TensorPlace place) {
  return signature_.patterns[place.pattern].tensors[place.item];
}

const Tensor& SignatureBuilder::HostTensorAt(TensorPlace place) {
  Tensor& tensor = signature_.TensorAt(place, frame_);
  if (tensor.on_device()) tensor = backend_.ToHost(tensor);
  return tensor;
}

bool SignatureBuilder::HasVaried(TensorPlace place, Terms terms, size_t index,
                                 int64_t value) const {
  const Slot slot = signature_.patterns[place.pattern].slot;
  for (const Signature* earlier : earlier_) {
    // Lowering reads values in the same order each time, as long as it takes the same branches.
    if (place.pattern >= earlier->patterns.size()) continue;
    const SlotPattern& pattern = earlier->patterns[place.pattern];
    if (pattern.slot != slot || place.item >= pattern.tensors.size()) continue;
    const std::vector<Term>& before = pattern.tensors[place.item].*terms;
    if (index < before.size() && (before[index].is_symbol() || before[index].value != value)) {
      return true;
    }
  }
  return false;
}

Dim SignatureBuilder::AddTerm(TensorPlace place, Terms terms, int64_t value, Label label) {
  std::vector<Term>& list = PatternAt(place).*terms;
  if (label == kFixed && HasVaried(place, terms, list.size(), value)) label = kUnrelated;
  if (label == kFixed || (terms == &TensorPattern::extents && value < 2)) {
    list.push_back({value});
    return value;
  }
  if (label == kUnrelated) label = NewLabel();
  const auto [entry, is_new] = shared_symbols_.try_emplace({label, value});
  auto& [dim, symbol] = entry->second;
  if (is_new) {
    symbol = static_cast<int>(signature_.hints.size());
    dim = symbols_.NewSymbol(value, absl::StrCat("s", symbol));
    signature_.hints.push_back(value);
    labels_.emplace_back(dim, label);
  }
  list.push_back({value, symbol});
  return dim;
}

Shape SignatureBuilder::Extents(TensorPlace place) {
  const Held& held = frame_.at(signature_.patterns[place.pattern].slot);
  Shape shape;
  for (const int64_t extent : signature_.TensorAt(place, frame_).extents()) {
    const bool has_label = held.labels && shape.size() < held.labels->axes.size();
    shape.push_back(AddTerm(place, &TensorPattern::extents, extent,
                            has_label ? held.labels->axes[shape.size()] : kFixed));
  }
  return shape;
}

std::vector<Dim> SignatureBuilder::Elements(TensorPlace place) {
  ONNXCL_ASSERT(PatternAt(place).elements.empty());
  const Held& held = frame_.at(signature_.patterns[place.pattern].slot);
  std::vector<Dim> dims;
  for (const int64_t element : HostTensorAt(place).ToInts()) {
    const bool has_label = held.labels && dims.size() < held.labels->elements.size();
    dims.push_back(AddTerm(place, &TensorPattern::elements, element,
                           has_label ? held.labels->elements[dims.size()] : kUnrelated));
  }
  return dims;
}

Tensor SignatureBuilder::Pin(TensorPlace place) {
  TensorPattern& pattern = PatternAt(place);
  Tensor tensor = HostTensorAt(place);
  if (pattern.extents.empty()) {
    for (const int64_t extent : tensor.extents()) pattern.extents.push_back({extent});
  }
  // Only a constant is sure to outlive the run unchanged.
  if (signature_.patterns[place.pattern].role != Role::kConstant) tensor = CopyOf(tensor);
  pattern.pinned = tensor;
  return tensor;
}

Label SignatureBuilder::LabelOf(Dim dim) {
  if (dim.is_constant()) return kFixed;
  for (const auto& [known, label] : labels_) {
    if (Same(known, dim)) return label;
  }
  return labels_.emplace_back(dim, NewLabel()).second;
}

}  // namespace onnxcl::interpreter
