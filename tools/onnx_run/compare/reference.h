#pragma once

#include <optional>
#include <string>
#include <vector>

#include "frontend/model_info.h"
#include "tools/onnx_run/compare/python.h"
#include "tools/onnx_run/inputs.h"

namespace onnxcl::cli {

// For each tensor, the distance between its neighbouring values if it is quantized.
using Steps = std::vector<std::optional<double>>;

struct LayerFacts {
  std::optional<double> step;
  // The names of the ONNX nodes between earlier layers and this one, sorted.
  std::vector<std::string> nodes;
};

// onnxruntime and ONNX's reference evaluator. Their tensors stay on disk until they are asked for.
class Reference {
 public:
  // Runs onnxruntime on the model at `path`, which has the inputs and outputs of `model`.
  Reference(Python& python, std::string path, const ModelInfo& model,
            const std::vector<Inputs>& sets, bool optimize);

  const std::string& version() const { return version_; }
  // Whether the model has 16-bit float weights.
  bool is_narrow() const { return is_narrow_; }
  const Steps& output_steps() const { return output_steps_; }
  std::vector<Datum> Outputs(size_t set) const;
  // For inputs moved by one unit in the last place.
  std::vector<Datum> MovedOutputs(size_t set) const;

  std::vector<LayerFacts> ComputeLayers(size_t set, const std::vector<std::string>& names);
  // By position in those names. Empty if onnxruntime does not give that tensor.
  std::optional<Tensor> Layer(size_t index) const;
  // The evaluator's result from onnxruntime's layers before it. Throws if it cannot run the nodes.
  Tensor Evaluate(size_t set, const std::string& tensor_name);

  // The external weight files that a model names.
  std::vector<std::string> ExternalFiles(const std::string& path);

 private:
  Json Ask(const char* task, const Json& details);
  std::string SetFolder(size_t set) const;

  Python& python_;
  const ModelInfo& model_;
  std::string path_;
  bool optimize_;
  std::string version_;
  bool is_narrow_ = false;
  Steps output_steps_;
  std::vector<std::string> layer_names_;
};

}  // namespace onnxcl::cli
