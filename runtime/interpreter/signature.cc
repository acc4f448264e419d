#include "runtime/interpreter/signature.h"

#include <algorithm>
#include <cstring>

#include "runtime/base/error.h"
#include "runtime/interpreter/host_tensors.h"

namespace onnxcl::interpreter {
namespace {

// Extents of 0 and 1 are constants, which makes emptiness and broadcasting static.
Label ExtentLabel(const Held& held, size_t axis, int64_t extent) {
  return extent < 2 ? kFixed : AxisLabel(held.labels, axis);
}

bool HaveSameContents(const Tensor& a, const Tensor& b) {
  return a.extents() == b.extents() && (a.data() == b.data() || a.size() == 0 ||
                                        std::memcmp(a.data(), b.data(), a.byte_size()) == 0);
}

class Matcher {
 public:
  Matcher(const Signature& signature, ir::Backend& backend, std::string* failure)
      : signature_(signature),
        backend_(backend),
        failure_(failure),
        bound_{std::vector<int64_t>(signature.own_labels.size()),
               std::vector<Label>(signature.own_labels.size(), kFixed)} {}

  bool Match(const SlotPattern& pattern, Held& held) {
    name_ = &pattern.name;
    const absl::Span<Tensor> tensors = TensorsOf(held.datum);
    if (held.datum.kind != pattern.kind || held.role != pattern.role) {
      return Refuse("is another kind of value");
    }
    if (tensors.size() != pattern.tensors.size()) {
      return Refuse("has ", tensors.size(), " items, not ", pattern.tensors.size());
    }
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (!MatchType(pattern.tensors[i], held, tensors[i]) ||
          !MatchContents(pattern.tensors[i], held, tensors[i])) {
        return false;
      }
    }
    return true;
  }

  SymbolValues Finish() && {
    for (size_t i = 0; i < bound_.labels.size(); ++i) {
      if (bound_.labels[i] == kUnrelated) bound_.labels[i] = signature_.own_labels[i];
    }
    return std::move(bound_);
  }

 private:
  template <typename... Parts>
  bool Refuse(const Parts&... parts) const {
    if (failure_ != nullptr) *failure_ = absl::StrCat("'", *name_, "' ", parts...);
    return false;
  }

  bool MatchType(const TensorPattern& pattern, const Held& held, const Tensor& tensor) {
    if (pattern.dtype != tensor.dtype()) {
      return Refuse("is ", Name(tensor.dtype()), ", not ", Name(pattern.dtype));
    }
    if (pattern.extents.size() != tensor.rank()) {
      return Refuse("has rank ", tensor.rank(), ", not ", pattern.extents.size());
    }
    for (size_t axis = 0; axis < pattern.extents.size(); ++axis) {
      const int64_t extent = tensor.extents()[axis];
      const Label label = pattern.is_constant ? kFixed : ExtentLabel(held, axis, extent);
      if (!Bind(pattern.extents[axis], extent, label, "axis", axis)) return false;
    }
    return true;
  }

  bool MatchContents(const TensorPattern& pattern, const Held& held, Tensor& tensor) {
    if (pattern.elements.empty() && !pattern.pinned) return true;
    if (tensor.on_device()) tensor = backend_.ToHost(tensor);
    if (pattern.pinned && !HaveSameContents(*pattern.pinned, tensor)) {
      return Refuse("has other values, and they decide the form of an op");
    }
    for (size_t i = 0; i < pattern.elements.size(); ++i) {
      const int64_t element = tensor.GetInt(static_cast<int64_t>(i));
      if (!Bind(pattern.elements[i], element, ElementLabel(held.labels, i), "element", i))
        return false;
    }
    return true;
  }

  bool Bind(Term term, int64_t value, Label label, const char* part, size_t index) {
    const auto refuse = [&](const auto&... expected) {
      return Refuse("has ", value, " at ", part, " ", index, ", not ", expected...);
    };
    if (!term.is_symbol()) {
      if (term.value != value) return refuse(term.value);
      return label == kFixed || refuse("a fixed number");
    }
    if (label == kFixed) return refuse(value < 2 ? "a size of 2 or more" : "a number that varies");
    const int known = bound_.Find(label, value);
    if (known == term.symbol) return true;
    if (bound_.labels[term.symbol] != kFixed) {
      return refuse("the ", bound_.values[term.symbol], " that it shared with another size");
    }
    if (known >= 0) return refuse("a number unlike the others of its name");
    bound_.values[term.symbol] = value;
    bound_.labels[term.symbol] = label;
    return true;
  }

  const Signature& signature_;
  ir::Backend& backend_;
  std::string* failure_;
  const std::string* name_ = nullptr;
  // A symbol is kFixed until it is bound.
  SymbolValues bound_;
};

}  // namespace

int SymbolValues::Find(Label label, int64_t value) const {
  for (size_t i = 0; label != kUnrelated && i < values.size(); ++i) {
    if (labels[i] == label && values[i] == value) return static_cast<int>(i);
  }
  return -1;
}

std::optional<SymbolValues> Signature::Match(Frame& frame, ir::Backend& backend,
                                             std::string* failure) const {
  Matcher matcher(*this, backend, failure);
  for (const SlotPattern& pattern : patterns) {
    if (!matcher.Match(pattern, frame.at(pattern.slot))) return std::nullopt;
  }
  return std::move(matcher).Finish();
}

Tensor& Signature::TensorAt(TensorPlace place, Frame& frame) const {
  return TensorsOf(frame.at(patterns[place.pattern].slot).datum)[place.item];
}

int SignatureBuilder::Add(Slot slot) {
  Held& held = frame_.at(slot);
  SlotPattern pattern{slot, held.datum.kind, held.role,
                      slot == kNonceSlot ? "the random seed" : model_.values[slot].name};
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

std::string SignatureBuilder::AxisName(const SlotPattern& pattern, size_t axis) const {
  const std::vector<Slot>& inputs = model_.graph.inputs;
  const size_t index = std::ranges::find(inputs, pattern.slot) - inputs.begin();
  if (index < inputs.size()) {
    const auto& shape = model_.info.inputs[index].shape;
    if (shape && axis < shape->size() && !(*shape)[axis].name.empty()) return (*shape)[axis].name;
  }
  return absl::StrCat(pattern.name, ".shape[", axis, "]");
}

Dim SignatureBuilder::AddTerm(std::vector<Term>& terms, int64_t value, Label label,
                              std::string name) {
  if (label == kFixed) {
    terms.push_back({value});
    return value;
  }
  int symbol = bound_.Find(label, value);
  if (symbol < 0) {
    symbol = static_cast<int>(symbol_dims_.size());
    bound_.values.push_back(value);
    bound_.labels.push_back(label);
    signature_.own_labels.push_back(NewLabel());
    symbol_dims_.push_back(symbols_.NewSymbol(value, std::move(name)));
    labels_.emplace_back(symbol_dims_.back(), LabelOfSymbol(symbol));
  }
  terms.push_back({value, symbol});
  return symbol_dims_[symbol];
}

Shape SignatureBuilder::Extents(TensorPlace place) {
  const SlotPattern& pattern = signature_.patterns[place.pattern];
  const Held& held = frame_.at(pattern.slot);
  Shape shape;
  for (const int64_t extent : signature_.TensorAt(place, frame_).extents()) {
    const size_t axis = shape.size();
    shape.push_back(AddTerm(PatternAt(place).extents, extent, ExtentLabel(held, axis, extent),
                            AxisName(pattern, axis)));
  }
  return shape;
}

std::vector<Dim> SignatureBuilder::Elements(TensorPlace place) {
  ONNXCL_ASSERT(PatternAt(place).elements.empty());
  const SlotPattern& pattern = signature_.patterns[place.pattern];
  const Held& held = frame_.at(pattern.slot);
  std::vector<Dim> dims;
  for (const int64_t element : HostTensorAt(place).ToInts()) {
    const size_t index = dims.size();
    dims.push_back(AddTerm(PatternAt(place).elements, element, ElementLabel(held.labels, index),
                           absl::StrCat(pattern.name, "[", index, "]")));
  }
  return dims;
}

Tensor SignatureBuilder::Pin(TensorPlace place) {
  TensorPattern& pattern = PatternAt(place);
  Tensor tensor = HostTensorAt(place);
  if (pattern.extents.empty()) {
    pattern.is_constant = true;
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
