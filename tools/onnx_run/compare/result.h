#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/base/options.h"
#include "runtime/executor/run_options.h"
#include "tools/onnx_run/accuracy.h"
#include "tools/onnx_run/json.h"

namespace onnxcl::cli {

// The worst over all input sets.
struct OutputComparison {
  std::string name;
  Tolerance tolerance;
  // Tighter where a quantized model may pass by its layers instead.
  Tolerance tolerance_without_layers;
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
  std::vector<std::string> kernels;
  // The earlier layers that it is computed from.
  std::vector<size_t> sources;
  DType stored_type = DType::kFloat32;
  std::optional<double> step;
  // In the real run.
  Difference accumulated;
  // With every earlier layer replaced by the reference's.
  Difference isolated;
  // Past the bound in the real run, and in isolation.
  bool drifts = false;
  bool diverges = false;
  bool overflows = false;
  double time_ms = 0;
};

// A layer where error arises or jumps.
struct Suspect {
  size_t layer;
  // The part of the outputs' relative L2 that it accounts for; empty if too small to be traced.
  std::optional<double> effect;
};

// The relative L2 of the failing outputs, with the reference's values in place of ours.
struct Substitution {
  double none = 0;
  double first_suspect = 0;
  double all_suspects = 0;
  bool confirms = false;
};

// A node whose result changes by a whole step for the smallest change of `tensor`.
struct Branch {
  NodeName node;
  std::string tensor;
  // Of the layer, that went the other way.
  int64_t elements = 0;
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

enum class Cause {
  kNone,
  kOurFault,
  kReferenceFault,
  kModelsDiffer,
  kOverflow,
  kLostPrecision,
  kBranchesOnNoise,
  kAmplifiesRounding,
  kRandomDraws,
  kUnknown,
};

struct Diagnosis {
  Cause cause = Cause::kNone;
  // Empty if no single layer is to blame.
  std::optional<size_t> layer;
  std::optional<Branch> branch;
};

// What --fix found.
struct PrecisionFix {
  std::string file;
  // Otherwise float32 misses the bound too, and no file is written.
  bool succeeded = false;
  bool ran_out_of_time = false;
  std::vector<std::string> nodes;
  double narrow_share_of_multiply_adds = 0;
  // Of one run; empty if it fails.
  std::optional<double> narrow_ms;
  std::optional<double> fixed_ms;
  std::optional<double> fp32_ms;
  int trials = 0;
  int64_t programs_built = 0;
};

// What was changed so that the two sides can agree.
struct ReferenceEdits {
  int shortcuts = 0;
  // How far onnxruntime's outputs move with them.
  double shortcut_rel_l2 = 0;
  int fixed_draws = 0;
  int free_draws = 0;
};

struct Comparison {
  std::string model;
  std::string device;
  Precision precision = Precision::kFp32;
  std::string reference;
  bool reference_is_another_model = false;
  ReferenceEdits edits;
  size_t input_sets = 0;
  int top_k = 0;
  std::vector<OutputComparison> outputs;
  std::optional<size_t> first_failing_set;
  // The outputs alone could not decide, as the model is quantized.
  bool judged_by_layers = false;

  // On the relative L2 of layers that are not quantized.
  double layer_bound = 0;
  size_t layer_set = 0;
  std::vector<LayerComparison> layers;
  // With every layer replaced; false if the error arises where no layer shows it.
  bool layers_explain_outputs = true;
  // The one that is blamed, and then the greatest effect first.
  std::vector<Suspect> suspects;
  std::optional<Substitution> substitution;
  std::optional<Arbitration> arbitration;
  Diagnosis diagnosis;
  std::optional<PrecisionFix> fix;

  bool passed() const { return !first_failing_set; }
  bool is_narrow() const { return precision != Precision::kFp32; }
  // The first that has the flag, such as &LayerComparison::diverges.
  std::optional<size_t> FirstLayer(bool LayerComparison::*flag) const;
};

// Empty unless the tensor is quantized.
std::optional<double> InSteps(const Difference& difference, std::optional<double> step);

Json ToJson(const Comparison& comparison);
void PrintComparison(const Comparison& comparison, bool with_layers);

}  // namespace onnxcl::cli
