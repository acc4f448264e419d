#include <algorithm>
#include <cmath>

#include "frontend/host_ops/forest.h"

namespace onnxcl::frontend {
namespace {

using Aggregate = Forest::Aggregate;
using Test = Forest::Test;

bool Passes(const Forest::Branch& branch, double x) {
  if (std::isnan(x)) return branch.missing_passes;
  switch (branch.test) {
    case Test::kAtMost:
      return x <= branch.split;
    case Test::kBelow:
      return x < branch.split;
    case Test::kAtLeast:
      return x >= branch.split;
    case Test::kAbove:
      return x > branch.split;
    case Test::kEqual:
      return x == branch.split;
    case Test::kNotEqual:
      return x != branch.split;
    default:
      return std::ranges::count(branch.members, x) > 0;
  }
}

int64_t FindLeaf(const Forest& forest, Forest::Place place, const std::vector<double>& sample) {
  for (size_t depth = 0; !place.is_leaf; ++depth) {
    ONNXCL_REQUIRE(depth < forest.branches.size(), "a tree has a cycle");
    const Forest::Branch& branch = forest.branches[place.index];
    place = Passes(branch, sample[branch.feature]) ? branch.if_true : branch.if_false;
  }
  return place.index;
}

// A vector is one sample.
Tensor Samples(const Forest& forest, Span<Datum> inputs) {
  Tensor x = RequiredTensor(inputs, 0);
  if (x.rank() == 1) x = x.Reshaped({1, x.size()});
  ONNXCL_REQUIRE(x.rank() == 2 && x.extents()[1] >= forest.feature_count, "expected rows of ",
                 forest.feature_count, " or more features, not ", FormatExtents(x.extents()));
  return x;
}

// Before the post_transform.
std::vector<double> Scores(const Forest& forest, const Tensor& x, int64_t row) {
  std::vector<double> sample(forest.feature_count);
  for (int64_t i = 0; i < forest.feature_count; ++i)
    sample[i] = x.GetDouble(row * x.extents()[1] + i);
  std::vector<double> scores(forest.target_count);
  std::vector<bool> has_vote(forest.target_count);
  for (const Forest::Place root : forest.roots) {
    for (const auto [target, weight] : forest.leaves[FindLeaf(forest, root, sample)]) {
      double& score = scores[target];
      if (!has_vote[target] || forest.aggregate == Aggregate::kSum ||
          forest.aggregate == Aggregate::kAverage) {
        score += weight;
      } else {
        score =
            forest.aggregate == Aggregate::kMin ? std::min(score, weight) : std::max(score, weight);
      }
      has_vote[target] = true;
    }
  }
  for (int64_t i = 0; i < forest.target_count; ++i) {
    if (has_vote[i] && forest.aggregate == Aggregate::kAverage)
      scores[i] /= static_cast<double>(forest.roots.size());
    if (!forest.base_values.empty()) scores[i] += forest.base_values[i];
  }
  return scores;
}

}  // namespace

std::vector<Datum> RegressByTrees(const SourceNode& node, Span<Datum> inputs) {
  const auto& forest = std::any_cast<const Forest&>(node.prepared);
  const Tensor x = Samples(forest, inputs);
  const DType dtype = node.row->name == "TreeEnsemble" ? x.dtype() : DType::kFloat32;
  Tensor y = BoundedTensor(node, dtype, {x.extents()[0], forest.target_count});
  for (int64_t row = 0; row < x.extents()[0]; ++row) {
    std::vector<double> scores = Scores(forest, x, row);
    Transform(forest.transform, scores);
    for (int64_t i = 0; i < forest.target_count; ++i)
      y.SetDouble(row * forest.target_count + i, scores[i]);
  }
  return {y};
}

std::vector<Datum> ClassifyByTrees(const SourceNode& node, Span<Datum> inputs) {
  const auto& forest = std::any_cast<const Forest&>(node.prepared);
  const Tensor x = Samples(forest, inputs);
  const int64_t classes = ClassLabels(node).size();
  Classification result(node, x.extents()[0], classes);
  for (int64_t row = 0; row < x.extents()[0]; ++row) {
    std::vector<double> scores = Scores(forest, x, row);
    // A forest's votes often tie, but for the rounding of its float32 weights.
    for (double& score : scores) score = static_cast<float>(score);
    if (std::ssize(scores) < classes)
      scores = {(forest.gives_probability ? 1 : 0) - scores[0], scores[0]};
    const int64_t best = std::ranges::max_element(scores) - scores.begin();
    Transform(forest.transform, scores);
    result.Set(row, best, scores);
  }
  return result.outputs();
}

}  // namespace onnxcl::frontend
