#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/executor/run_options.h"
#include "tools/onnx_run/accuracy.h"
#include "tools/onnx_run/json.h"

namespace onnxcl::cli {

// The worst over all input sets.
struct OutputComparison {
  std::string name;
  Tolerance tolerance;
  std::optional<double> step;
  Difference difference;
  // The share of the reference's best class, and of its best k, that we rank so too.
  std::optional<double> top_1_agreement;
  std::optional<double> top_k_agreement;
  // How far the reference's own output moves for a one-ulp change of input.
  double one_ulp_rel_l2 = 0;
  std::optional<std::string> mismatch;
};

struct LayerComparison {
  std::string name;
  std::vector<NodeName> nodes;
  DType stored_type = DType::kFloat32;
  std::optional<double> step;
  // In the real run.
  Difference accumulated;
  // With every earlier layer replaced by the reference's.
  Difference isolated;
  bool diverges = false;
  bool overflows = false;
  double time_ms = 0;
};

struct Divergence {
  enum class Kind { kDiverges, kOverflows, kAccumulates };
  Kind kind;
  size_t layer;
};

// What ONNX's reference evaluator says about a tensor on which the two sides disagree.
struct Arbitration {
  std::string tensor;
  // "onnxcl", "onnxruntime", "both" or "neither"; empty if the evaluator failed.
  std::string supports;
  std::string failure;
  double our_rel_l2 = 0;
  double onnxruntime_rel_l2 = 0;
};

struct Comparison {
  std::string model;
  std::string device;
  std::string precision;
  std::string reference;
  size_t input_sets = 0;
  int top_k = 0;
  std::vector<OutputComparison> outputs;
  std::optional<size_t> first_failing_set;

  // On the relative L2 of layers that are not quantized.
  double layer_bound = 0;
  std::vector<LayerComparison> layers;
  std::optional<Divergence> divergence;
  std::optional<Arbitration> arbitration;

  bool passed() const { return !first_failing_set; }
};

Json ToJson(const Comparison& comparison);
void PrintComparison(const Comparison& comparison, bool with_layers);

}  // namespace onnxcl::cli
