#pragma once

#include <memory>
#include <vector>

#include "frontend/model_info.h"
#include "runtime/api/prepare_options.h"
#include "runtime/base/options.h"
#include "runtime/cl/device.h"
#include "runtime/executor/run_options.h"

// The runtime as onnx-run and the bindings see it. Failures throw Error.
namespace onnxcl {

class RunQueue;

// Parses a model without a device. Unsupported nodes are listed, not refused.
ModelInfo InspectModel(const ModelSource& source, const Limits& limits = {});
// As InspectModel lists, with the nodes that a run would refuse for the types that they are given.
std::vector<UnsupportedNode> FindUnsupported(const ModelSource& source, const Limits& limits = {});

// A loaded model: its weights and compiled plans, shared by all its contexts. Thread-safe.
class Model {
 public:
  // Refuses a model with unsupported nodes. With a null device the model runs on the host
  // reference, which is slow.
  static std::shared_ptr<Model> Load(const ModelSource& source, std::shared_ptr<ocl::Device> device,
                                     const ModelOptions& options = {});
  ~Model();

  const ModelInfo& info() const;
  // The outputs, with what can be worked out of the shapes that they leave open. Takes some time.
  std::vector<ValueInfo> InferOutputs() const;
  const std::shared_ptr<ocl::Device>& device() const;

  struct State;

 private:
  friend class RunContext;
  explicit Model(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// One run at a time of a model: its queue, arena and kernel objects. Use one for each thread.
class RunContext {
 public:
  // `queue`, of the model's device, may serve other contexts too. Without one it has its own.
  explicit RunContext(std::shared_ptr<Model> model, std::shared_ptr<RunQueue> queue = nullptr);
  ~RunContext();

  // One datum for each of info().inputs, on the host or the device. The first run with new ranks
  // or a new class of sizes compiles. Unless it only enqueues, the queue's work has ended on
  // return.
  std::vector<Datum> Run(Span<Datum> inputs, const RunOptions& options = {});
  // Compiles now what runs with these sizes would, for all the model's contexts.
  PrepareReport Prepare(const PrepareOptions& options);
  // From any thread: makes the call in progress throw kCancelled.
  void Cancel();

  Tensor ToDevice(const Tensor& tensor);
  Tensor ToHost(const Tensor& tensor);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace onnxcl
