#pragma once

#include <string>
#include <vector>

#include "frontend/host_ops/host_ops.h"

// What the classifiers and regressors of ai.onnx.ml share.
namespace onnxcl::frontend {

// Numbered as in TreeEnsemble.
enum class PostTransform { kNone, kSoftmax, kLogistic, kSoftmaxZero, kProbit };

// From the attribute post_transform as a string.
PostTransform ReadPostTransform(const SourceNode& node);
void Transform(PostTransform transform, std::vector<double>& scores);
// SOFTMAX_ZERO leaves out scores up to this size.
constexpr double kZeroScore = 1e-7;
// PROBIT inverts erf by Winitzki's approximation, as the standard's reference does.
constexpr double kWinitzkiConstant = 0.147;

// The int64s or strings of the attributes classlabels_*.
Tensor ClassLabels(const SourceNode& node);

// Collects a classifier's two outputs, a sample at a time.
class Classification {
 public:
  Classification(const SourceNode& node, int64_t samples, int64_t scores_each);
  void Set(int64_t sample, int64_t best_class, Span<double> scores);
  std::vector<Datum> outputs() const { return {labels_, scores_}; }

 private:
  Tensor classes_;
  Tensor labels_;
  Tensor scores_;
};

// Takes the decision values, after the op's input.
std::vector<Datum> FinishSvmClassifier(const SourceNode& node, Span<Datum> inputs);

}  // namespace onnxcl::frontend
