#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "frontend/model_info.h"
#include "tools/onnx_run/compare/python.h"
#include "tools/onnx_run/compare/result.h"
#include "tools/onnx_run/session.h"

namespace onnxcl::cli {

// In the names of the nodes that only help to stand in for a random op.
inline constexpr const char* kFixedDrawsMarker = "/fixed_draws_";

// For each tensor, the distance between its neighbouring values if it is quantized.
using Steps = std::vector<std::optional<double>>;

struct LayerFacts {
  std::optional<double> step;
  // The names of the ONNX nodes between earlier layers and this one, sorted.
  std::vector<std::string> nodes;
  std::vector<std::string> sources;
};

// Asks why our value of a layer, as given to KeepOurs, differs.
struct Question {
  std::string tensor;
  // The largest error of each layer that it was computed from; empty if they were the reference's.
  std::map<std::string, double> input_errors;
};

// Sizes are relative to the L2 of the layer's error.
struct Answer {
  // False if onnxruntime cannot run the nodes one at a time.
  bool examined = false;
  // How far the layer moves when its values are disturbed as rounding does.
  double rounding = 0;
  std::optional<Branch> branch;
  // What remains without the elements that noise at a branch can account for.
  double unexplained_by_branch = 1;
};

// onnxruntime and ONNX's reference evaluator. Their tensors stay on disk until they are asked for.
class Reference {
 public:
  // Runs onnxruntime on the model at `path`, which has the inputs and outputs of the session's.
  Reference(Python& python, std::string path, const Session& session,
            const std::vector<Inputs>& sets, bool optimize);

  const std::string& version() const { return version_; }
  // Whether the model has 16-bit float weights.
  bool is_narrow() const { return is_narrow_; }
  // Whether it rounds activations to integers.
  bool is_quantized() const { return is_quantized_; }
  const ReferenceEdits& edits() const { return edits_; }
  // The session's model, with its random ops replaced as they are in the reference if it has any.
  std::string OurModel() const;
  const Steps& output_steps() const { return output_steps_; }
  std::vector<Datum> Outputs(size_t set) const;
  // For inputs moved by one unit in the last place.
  std::vector<Datum> MovedOutputs(size_t set) const;

  // The functions below concern the set and the names of the latest call.
  std::vector<LayerFacts> ComputeLayers(size_t set, const std::vector<std::string>& names);
  bool HasLayer(const std::string& name) const;
  Tensor Layer(const std::string& name) const;
  void KeepOurs(const std::string& name, const Tensor& tensor);
  Tensor Ours(const std::string& name) const;
  std::vector<Answer> Examine(const std::vector<Question>& questions, Precision precision);
  // The evaluator's result from onnxruntime's layers before it. Throws if it cannot run the nodes.
  Tensor Evaluate(const std::string& tensor_name);

  // The external weight files that the session's model names.
  std::vector<std::string> OurExternalFiles();

 private:
  Json Ask(const char* task, const Json& details);
  std::string SetFolder(size_t set) const;
  std::string LayerFile(const char* stem, const std::string& name) const;

  Python& python_;
  ModelInfo model_;
  std::string our_path_;
  std::string path_;
  bool optimize_;
  std::string version_;
  bool is_narrow_ = false;
  bool is_quantized_ = false;
  ReferenceEdits edits_;
  Steps output_steps_;
  size_t layer_set_ = 0;
  std::vector<std::string> layer_names_;
  std::map<std::string, size_t> layer_numbers_;
};

}  // namespace onnxcl::cli
