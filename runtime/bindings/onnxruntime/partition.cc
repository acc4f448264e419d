#include "runtime/bindings/onnxruntime/partition.h"

#include <map>

namespace onnxcl::provider {
namespace {

Value Borrow(Ort::ConstValue tensor) {
  const auto type = tensor.GetTensorTypeAndShapeInfo();
  return Value::Wrap(type.GetElementType(), type.GetShape(), tensor.GetTensorRawData(),
                     tensor.GetTensorSizeInBytes());
}

void Deliver(Queue& queue, const Value& result, Ort::UnownedValue output) {
  if (output == nullptr) return;
  if (output.GetTensorTypeAndShapeInfo().GetElementType() != result.dtype()) {
    throw Error(ONNXCL_INTERNAL_ERROR, "an output is not of the type that onnxruntime expects");
  }
  if (result.byte_size() == 0) return;
  queue.Read(result, output.GetTensorMutableRawData(), result.byte_size());
}

}  // namespace

Partition::Partition(WrittenModel written, Ort::ConstNode fused, Options options)
    : OrtNodeComputeInfo{}, written_(std::move(written)), options_(std::move(options)) {
  ort_version_supported = ORT_API_VERSION;
  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = self;
    return nullptr;
  };
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* kernel) {
    return Guard([&] { static_cast<Partition*>(self)->Run(Ort::KernelContext(kernel)); });
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};

  std::map<std::string, size_t> positions;
  const Values passed = fused.GetInputs();
  for (size_t i = 0; i < passed.size(); ++i) {
    if (passed[i] != nullptr) positions[passed[i].GetName()] = i;
  }
  for (const std::string& name : written_.inputs) {
    if (!positions.contains(name)) {
      throw Error(ONNXCL_INTERNAL_ERROR, "onnxruntime does not pass '" + name + "' to its reader");
    }
    input_positions_.push_back(positions[name]);
  }
  for (WrittenModel::Weight& weight : written_.weights) {
    if (const auto found = positions.find(weight.input_name); found != positions.end()) {
      weight_positions_.emplace_back(found->second);
    } else {
      weight_positions_.emplace_back();
      weight.bytes = copied_weights_.emplace_back(weight.bytes);
    }
  }
  written_.ServeWeights(options_);
}

std::unique_ptr<Partition::Runner> Partition::TakeRunner(Ort::KernelContext kernel) {
  const std::lock_guard lock(mutex_);
  if (!model_) {
    for (size_t i = 0; i < weight_positions_.size(); ++i) {
      if (!weight_positions_[i]) continue;
      const Ort::ConstValue tensor = kernel.GetInput(*weight_positions_[i]);
      written_.weights[i].bytes = {static_cast<const char*>(tensor.GetTensorRawData()),
                                   tensor.GetTensorSizeInBytes()};
    }
    model_ = Model::FromMemory(written_.bytes.data(), written_.bytes.size(), options_);
    std::string().swap(written_.bytes);
  }
  if (idle_runners_.empty()) return std::make_unique<Runner>(*model_);
  std::unique_ptr<Runner> runner = std::move(idle_runners_.back());
  idle_runners_.pop_back();
  return runner;
}

void Partition::Run(Ort::KernelContext kernel) {
  std::vector<Value> inputs;
  inputs.reserve(input_positions_.size());
  for (const size_t position : input_positions_)
    inputs.push_back(Borrow(kernel.GetInput(position)));
  std::unique_ptr<Runner> runner = TakeRunner(kernel);
  // onnxruntime gives an output's memory only for its shape. Left on the device until that is
  // known, results are copied once.
  const std::vector<Value> results =
      runner->context.Run(inputs, {std::vector<uint8_t>(kernel.GetOutputCount(), 1)});
  for (size_t i = 0; i < results.size(); ++i) {
    Deliver(runner->queue, results[i], kernel.GetOutput(i, results[i].shape()));
  }
  runner->queue.Wait();
  const std::lock_guard lock(mutex_);
  idle_runners_.push_back(std::move(runner));
}

}  // namespace onnxcl::provider
