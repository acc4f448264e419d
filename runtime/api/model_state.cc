#include "runtime/api/model_state.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "runtime/base/error.h"
#include "runtime/executor/cache_version.h"

namespace onnxcl {
namespace {

using executor::CacheVersion;

// Makes the tensors that a state starts from, in the sizes that a run's other inputs imply.
class InitialValues {
 public:
  InitialValues(const ModelInfo& model, Span<Datum> inputs) : model_(model) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].kind != Datum::Kind::kTensor) continue;
      const Extents& extents = inputs[i].tensor.extents();
      if (batch_ < 0 && !extents.empty()) batch_ = extents[0];
      const auto& shape = model.inputs[i].shape;
      for (size_t axis = 0; shape && axis < std::min(shape->size(), extents.size()); ++axis) {
        if (!(*shape)[axis].name.empty()) named_.emplace((*shape)[axis].name, extents[axis]);
      }
    }
  }

  Tensor For(StatePair pair) const {
    const ValueInfo& input = model_.inputs[pair.input];
    if (!input.shape) FailOnUnknownSize(input);
    const int growing = GrowingAxis(model_, pair);
    Extents extents;
    bool has_batch = false;
    for (const DeclaredDim& dim : *input.shape) {
      if (dim.size >= 0 || std::ssize(extents) == growing) {
        extents.push_back(std::max<int64_t>(dim.size, 0));
        continue;
      }
      const auto known = named_.find(dim.name);
      const bool is_batch = !std::exchange(has_batch, true) && batch_ >= 0;
      // An empty cache fits entries of any size.
      if (known == named_.end() && !is_batch && growing < 0) FailOnUnknownSize(input);
      extents.push_back(known != named_.end() ? known->second : is_batch ? batch_ : 1);
    }
    return {input.dtype, extents};
  }

 private:
  [[noreturn]] static void FailOnUnknownSize(const ValueInfo& input) {
    Fail(ErrorKind::kInvalidInput, "the model does not tell the shape of its state '", input.name,
         "'; give that input in the first run");
  }

  const ModelInfo& model_;
  std::map<std::string, int64_t> named_;
  int64_t batch_ = -1;
};

Tensor FirstEntries(const Tensor& on_host, int axis, int64_t length) {
  Extents extents = on_host.extents();
  const int64_t extent = std::exchange(extents[axis], length);
  const executor::EntryShape shape(extents, axis);
  const int64_t entry_bytes = ByteSize(on_host.dtype(), shape.entry_size);
  Tensor result(on_host.dtype(), extents);
  for (int64_t run = 0; run < shape.batch * shape.runs; ++run) {
    std::memcpy(result.mutable_data() + run * length * entry_bytes,
                on_host.data() + run * extent * entry_bytes, length * entry_bytes);
  }
  return result;
}

}  // namespace

ModelState::ModelState(std::shared_ptr<Model> model, std::vector<StatePair> pairs)
    : model_(std::move(model)),
      pairs_(pairs.empty() ? FindStatePairs(model_->info()) : std::move(pairs)),
      parts_(pairs_.size()) {
  if (pairs_.empty()) {
    Fail(ErrorKind::kInvalidInput, "no input and output have the usual names of state; name them");
  }
  std::set<int> inputs;
  std::set<int> outputs;
  for (const StatePair pair : pairs_) {
    if (inputs.insert(pair.input).second && outputs.insert(pair.output).second) continue;
    Fail(ErrorKind::kInvalidInput, "input '", model_->info().inputs[pair.input].name,
         "' or its output is in two pairs");
  }
}

ModelState::ModelState(const ModelState& other) : model_(other.model_), pairs_(other.pairs_) {
  const std::lock_guard lock(other.mutex_);
  parts_ = other.parts_;
}

std::vector<Datum> ModelState::Run(RunContext& context, std::vector<Datum> inputs,
                                   RunOptions options) {
  const std::lock_guard lock(mutex_);
  const ModelInfo& info = model_->info();
  ONNXCL_ASSERT(inputs.size() == info.inputs.size());
  std::optional<InitialValues> initial;
  if (parts_[0].value.kind == Datum::Kind::kNone) initial.emplace(info, inputs);
  if (options.keep_on_device.empty()) options.keep_on_device.resize(info.outputs.size());
  for (size_t i = 0; i < pairs_.size(); ++i) {
    options.keep_on_device.at(pairs_[i].output) = true;
    Datum& input = inputs[pairs_[i].input];
    if (input.kind == Datum::Kind::kNone)
      input = initial ? initial->For(pairs_[i]) : parts_[i].value;
  }
  std::vector<Datum> outputs = context.Run(inputs, options);
  if (options.plan_only) return outputs;

  std::vector<Part> parts;
  parts.reserve(pairs_.size());
  for (const StatePair pair : pairs_) {
    parts.push_back(
        Advanced(pair, inputs[pair.input].tensor, std::exchange(outputs[pair.output], {})));
  }
  parts_ = std::move(parts);
  return outputs;
}

ModelState::Part ModelState::Advanced(StatePair pair, const Tensor& before, Datum after) const {
  Part part = {.value = std::move(after)};
  const Tensor& tensor = part.value.tensor;
  const auto version = CacheVersion::Of(tensor);
  const int axis = version != nullptr ? version->axis() : GrowingAxis(model_->info(), pair);
  part.grows = axis >= 0 && tensor.rank() == before.rank() && !IsPacked(tensor.dtype()) &&
               tensor.extents()[axis] > before.extents()[axis];
  if (part.grows || version != nullptr) part.axis = axis;
  part.is_unchanged = tensor.on_device() && tensor.buffer() == before.buffer();
  return part;
}

void ModelState::Reset() {
  const std::lock_guard lock(mutex_);
  parts_.assign(parts_.size(), {});
}

int64_t ModelState::LengthOf(const Part& part) {
  if (part.axis < 0 || part.is_unchanged) return 0;
  if (part.grows) return part.value.tensor.extents()[part.axis];
  const auto version = CacheVersion::Of(part.value.tensor);
  return version != nullptr ? version->length() : 0;
}

void ModelState::Truncate(int64_t length) {
  const std::lock_guard lock(mutex_);
  std::vector<Part> parts = parts_;
  for (size_t i = 0; i < parts.size(); ++i) {
    Part& part = parts[i];
    Tensor& tensor = part.value.tensor;
    const std::string& name = model_->info().inputs[pairs_[i].input].name;
    if (part.is_unchanged || (length == 0 && part.value.kind == Datum::Kind::kNone)) continue;
    if (part.axis < 0 && part.value.kind != Datum::Kind::kNone) {
      Fail(ErrorKind::kInvalidInput, "'", name,
           "' is no cache of entries, so it cannot be truncated; go back to a copy of the state");
    }
    if (length < 0 || length > LengthOf(part)) {
      Fail(ErrorKind::kInvalidInput, "cannot keep ", length, " of the ", LengthOf(part),
           " entries of '", name, "'");
    }
    if (const auto version = CacheVersion::Of(tensor)) {
      tensor = version->Truncated(length, part.grows);
    } else if (part.grows) {
      tensor = FirstEntries(RunContext(model_).ToHost(tensor), part.axis, length);
    }
  }
  parts_ = std::move(parts);
}

int64_t ModelState::length() const {
  const std::lock_guard lock(mutex_);
  int64_t longest = 0;
  for (const Part& part : parts_) longest = std::max(longest, LengthOf(part));
  return longest;
}

Datum ModelState::Get(size_t index) const {
  const std::lock_guard lock(mutex_);
  if (index >= parts_.size()) Fail(ErrorKind::kInvalidInput, "the state has no pair ", index);
  return parts_[index].value;
}

}  // namespace onnxcl
