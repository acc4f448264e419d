#include "frontend/host_ops/scores.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace onnxcl::frontend {
namespace {

double Logistic(double x) { return 1 / (1 + std::exp(-x)); }

double Probit(double probability) {
  const double x = 2 * probability - 1;
  const double log = std::log((1 - x) * (1 + x));
  const double middle = 2 / (std::numbers::pi * kWinitzkiConstant) + log / 2;
  return std::copysign(
      std::sqrt(2 * (std::sqrt(middle * middle - log / kWinitzkiConstant) - middle)), x);
}

// Calls visit(pair, first, second) for the pairs of classes, in the order of their decision values.
template <typename Visit>
void ForEachPair(int64_t classes, Visit visit) {
  int64_t pair = 0;
  for (int64_t first = 0; first < classes; ++first) {
    for (int64_t second = first + 1; second < classes; ++second) visit(pair++, first, second);
  }
}

// The second method of Wu, Lin and Weng (2004): the probabilities p that minimise p' Q p, by
// coordinate descent. It stops where LIBSVM does, which shows in the third digit.
std::vector<double> CoupleProbabilities(const SourceNode& node, Span<double> decisions,
                                        int64_t classes) {
  const std::vector<float> slopes = node.Floats("prob_a");
  const std::vector<float> offsets = node.Floats("prob_b");
  ONNXCL_REQUIRE(slopes.size() == decisions.size() && offsets.size() == decisions.size(),
                 "prob_a and prob_b need an entry for each pair of classes");
  std::vector<std::vector<double>> q(classes, std::vector<double>(classes));
  ForEachPair(classes, [&](int64_t pair, int64_t first, int64_t second) {
    const double wins =
        std::clamp(Logistic(-decisions[pair] * slopes[pair] - offsets[pair]), 1e-7, 1 - 1e-7);
    q[first][first] += (1 - wins) * (1 - wins);
    q[second][second] += wins * wins;
    q[first][second] = q[second][first] = -wins * (1 - wins);
  });
  std::vector<double> p(classes, 1.0 / static_cast<double>(classes));
  std::vector<double> gaps(classes);
  const auto update_gaps = [&] {
    for (int64_t i = 0; i < classes; ++i)
      gaps[i] = std::inner_product(p.begin(), p.end(), q[i].begin(), 0.0);
    const double objective = std::inner_product(p.begin(), p.end(), gaps.begin(), 0.0);
    for (double& gap : gaps) gap = objective - gap;
  };
  const auto is_small = [&](double gap) {
    return std::fabs(gap) < 0.005 / static_cast<double>(classes);
  };
  update_gaps();
  for (int sweep = 0; sweep < 100 && !std::ranges::all_of(gaps, is_small); ++sweep) {
    for (int64_t i = 0; i < classes; ++i) {
      const double step = gaps[i] / q[i][i];
      p[i] += step;
      for (double& probability : p) probability /= 1 + step;
      update_gaps();
    }
  }
  return p;
}

}  // namespace

PostTransform ReadPostTransform(const SourceNode& node) {
  const std::vector<std::string> names = {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"};
  const std::string name = node.String("post_transform", "NONE");
  const auto found = std::ranges::find(names, name);
  ONNXCL_SUPPORTED(found != names.end(), "the post_transform '", name, "' is not supported");
  return static_cast<PostTransform>(found - names.begin());
}

void Transform(PostTransform transform, std::vector<double>& scores) {
  if (transform == PostTransform::kNone) return;
  if (transform == PostTransform::kLogistic || transform == PostTransform::kProbit) {
    std::ranges::transform(scores, scores.begin(),
                           transform == PostTransform::kProbit ? Probit : Logistic);
    return;
  }
  const double largest = std::ranges::max(scores);
  double sum = 0;
  for (double& score : scores) {
    const bool is_left_out =
        transform == PostTransform::kSoftmaxZero && std::fabs(score) <= kZeroScore;
    score = is_left_out ? 0 : std::exp(score - largest);
    sum += score;
  }
  for (double& score : scores) score /= sum;
}

Tensor ClassLabels(const SourceNode& node) {
  const std::vector<std::string> strings = node.Strings("classlabels_strings");
  const std::vector<int64_t> numbers =
      node.Ints("classlabels_ints", node.Ints("classlabels_int64s"));
  ONNXCL_REQUIRE(strings.empty() != numbers.empty(), "needs either string or integer class labels");
  return strings.empty() ? Tensor::FromInts(DType::kInt64, {std::ssize(numbers)}, numbers)
                         : StringVector(strings);
}

Classification::Classification(const SourceNode& node, int64_t samples, int64_t scores_each)
    : classes_(ClassLabels(node)),
      labels_(BoundedTensor(node, classes_.dtype(), {samples})),
      scores_(BoundedTensor(node, DType::kFloat32, {samples, scores_each})) {}

void Classification::Set(int64_t sample, int64_t best_class, Span<double> scores) {
  ONNXCL_ASSERT(best_class < classes_.size() && std::ssize(scores) == scores_.extents()[1]);
  CopyElement(classes_, best_class, labels_, sample);
  for (int64_t i = 0; i < std::ssize(scores); ++i)
    scores_.SetDouble(sample * std::ssize(scores) + i, scores[i]);
}

std::vector<Datum> FinishSvmClassifier(const SourceNode& node, Span<Datum> inputs) {
  const Tensor& decisions = inputs.back().tensor;
  const int64_t classes = ClassLabels(node).size();
  const int64_t width = decisions.extents()[1];
  const bool has_pairs = !node.Floats("support_vectors").empty();
  const bool has_probabilities = has_pairs && !node.Floats("prob_a").empty();
  const PostTransform transform = ReadPostTransform(node);
  Classification result(node, decisions.extents()[0],
                        has_probabilities || classes == 2 ? classes : width);
  for (int64_t sample = 0; sample < decisions.extents()[0]; ++sample) {
    std::vector<double> scores(width);
    for (int64_t i = 0; i < width; ++i) scores[i] = decisions.GetDouble(sample * width + i);
    std::vector<double> votes = has_pairs ? std::vector<double>(classes) : scores;
    ForEachPair(has_pairs ? classes : 0, [&](int64_t pair, int64_t first, int64_t second) {
      ++votes[scores[pair] > 0 ? first : second];
    });
    if (has_probabilities) {
      scores = CoupleProbabilities(node, scores, classes);
    } else if (has_pairs && classes == 2) {
      scores = {-scores[0], scores[0]};
    }
    Transform(transform, scores);
    result.Set(sample, std::ranges::max_element(votes) - votes.begin(), scores);
  }
  return result.outputs();
}

}  // namespace onnxcl::frontend
