#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "runtime/bindings/onnxruntime/model_writer.h"

namespace onnxcl::provider {

// A group of nodes that onnxruntime has fused, and runs as one onnxcl model. Threads may run it at
// the same time.
//
// The model is loaded in the first run. Only then does onnxruntime show where it keeps the weights
// for the rest of the session, and they are read in place from there.
class Partition : public OrtNodeComputeInfo {
 public:
  // `written` has the outputs of `fused`.
  Partition(WrittenModel written, Ort::ConstNode fused, Options options);

 private:
  struct Runner {
    explicit Runner(const Model& model) : queue(model.device()), context(model, queue) {}

    Queue queue;
    Context context;
  };

  void Run(Ort::KernelContext kernel);
  std::unique_ptr<Runner> TakeRunner(Ort::KernelContext kernel);

  WrittenModel written_;
  Options options_;
  // Among the fused node's inputs: those of the model, and each weight unless it was copied.
  std::vector<size_t> input_positions_;
  std::vector<std::optional<size_t>> weight_positions_;
  std::deque<std::string> copied_weights_;

  std::mutex mutex_;
  std::optional<Model> model_;
  std::vector<std::unique_ptr<Runner>> idle_runners_;
};

}  // namespace onnxcl::provider
