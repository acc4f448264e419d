#include <algorithm>
#include <cmath>

#include "frontend/host_ops/host_ops.h"

namespace onnxcl::frontend {
namespace {

// Numbered as in the op's attributes.
enum class Test { kAtMost, kBelow, kAtLeast, kAbove, kEqual, kNotEqual, kMember };
enum class Aggregate { kAverage, kSum, kMin, kMax };

// A leaf, or another branch.
struct Child {
  int64_t index;
  bool is_leaf;
};

struct Branch {
  bool Passes(double x) const {
    if (std::isnan(x)) return missing_passes;
    switch (test) {
      case Test::kAtMost:
        return x <= split;
      case Test::kBelow:
        return x < split;
      case Test::kAtLeast:
        return x >= split;
      case Test::kAbove:
        return x > split;
      case Test::kEqual:
        return x == split;
      case Test::kNotEqual:
        return x != split;
      default:
        return std::ranges::count(members, x) > 0;
    }
  }

  Test test;
  int64_t feature;
  double split;
  bool missing_passes;
  Child if_true;
  Child if_false;
  std::vector<double> members;
};

template <typename T>
const T& At(const std::vector<T>& list, int64_t index) {
  ONNXCL_REQUIRE(index >= 0 && index < std::ssize(list), "the trees refer to a missing entry");
  return list[index];
}

std::vector<Branch> ReadBranches(const SourceNode& node) {
  const std::vector<int64_t> tests = node.TensorAttribute("nodes_modes").ToInts();
  const std::vector<double> splits = node.TensorAttribute("nodes_splits").ToDoubles();
  const std::vector<int64_t> features = node.Ints("nodes_featureids");
  const auto missing = node.Ints("nodes_missing_value_tracks_true", Extents(tests.size()));
  const auto true_indices = node.Ints("nodes_truenodeids");
  const auto true_leaves = node.Ints("nodes_trueleafs");
  const auto false_indices = node.Ints("nodes_falsenodeids");
  const auto false_leaves = node.Ints("nodes_falseleafs");
  std::vector<double> members;
  if (node.Has("membership_values"))
    members = node.TensorAttribute("membership_values").ToDoubles();
  auto next_member = members.begin();
  std::vector<Branch> branches;
  for (int64_t i = 0; i < std::ssize(tests); ++i) {
    ONNXCL_SUPPORTED(tests[i] >= 0 && tests[i] <= static_cast<int>(Test::kMember),
                     "unknown node mode ", tests[i]);
    branches.push_back({static_cast<Test>(tests[i]), At(features, i), At(splits, i),
                        At(missing, i) != 0, Child{At(true_indices, i), At(true_leaves, i) != 0},
                        Child{At(false_indices, i), At(false_leaves, i) != 0}});
    // A NaN ends each branch's set.
    while (branches[i].test == Test::kMember && next_member != members.end()) {
      const double member = *next_member++;
      if (std::isnan(member)) break;
      branches[i].members.push_back(member);
    }
  }
  return branches;
}

int64_t FindLeaf(const std::vector<Branch>& branches, int64_t root,
                 const std::vector<double>& sample) {
  Child place = {root, false};
  for (size_t depth = 0; !place.is_leaf; ++depth) {
    ONNXCL_REQUIRE(depth < branches.size(), "a tree has a cycle");
    const Branch& branch = At(branches, place.index);
    place = branch.Passes(At(sample, branch.feature)) ? branch.if_true : branch.if_false;
  }
  return place.index;
}

double Score(Span<double> votes, Aggregate aggregate, size_t trees) {
  if (votes.empty()) return 0;
  if (aggregate == Aggregate::kMin) return std::ranges::min(votes);
  if (aggregate == Aggregate::kMax) return std::ranges::max(votes);
  double sum = 0;
  for (const double vote : votes) sum += vote;
  return aggregate == Aggregate::kSum ? sum : sum / static_cast<double>(trees);
}

void PostTransform(int64_t transform, std::vector<double>& scores) {
  enum { kNone, kSoftmax, kLogistic };
  ONNXCL_SUPPORTED(transform >= kNone && transform <= kLogistic, "the post_transform ", transform,
                   " is not supported");
  if (transform == kLogistic) {
    for (double& score : scores) score = 1 / (1 + std::exp(-score));
  } else if (transform == kSoftmax) {
    const double largest = std::ranges::max(scores);
    double sum = 0;
    for (const double score : scores) sum += std::exp(score - largest);
    for (double& score : scores) score = std::exp(score - largest) / sum;
  }
}

}  // namespace

// nodes_hitrates is only a hint about speed.
std::vector<Datum> TreeEnsemble(const SourceNode& node, Span<Datum> inputs) {
  const Tensor& x = RequiredTensor(inputs, 0);
  const int64_t target_count = node.Int("n_targets");
  ONNXCL_REQUIRE(x.rank() == 2 && target_count > 0, "needs a matrix and at least one target");
  const int64_t aggregate = node.Int("aggregate_function", 1);
  ONNXCL_SUPPORTED(aggregate >= 0 && aggregate <= static_cast<int>(Aggregate::kMax),
                   "unknown aggregate_function ", aggregate);
  const std::vector<Branch> branches = ReadBranches(node);
  const std::vector<int64_t> roots = node.Ints("tree_roots");
  const std::vector<int64_t> targets = node.Ints("leaf_targetids");
  const std::vector<double> weights = node.TensorAttribute("leaf_weights").ToDoubles();
  const int64_t width = x.extents()[1];
  Tensor y = BoundedTensor(node, x.dtype(), {x.extents()[0], target_count});
  for (int64_t row = 0; row < x.extents()[0]; ++row) {
    std::vector<double> sample(width);
    for (int64_t i = 0; i < width; ++i) sample[i] = x.GetDouble(row * width + i);
    std::vector<std::vector<double>> votes(target_count);
    for (const int64_t root : roots) {
      const int64_t leaf = FindLeaf(branches, root, sample);
      const int64_t target = At(targets, leaf);
      ONNXCL_REQUIRE(target >= 0 && target < target_count, "a leaf's target is out of range");
      votes[target].push_back(At(weights, leaf));
    }
    std::vector<double> scores;
    for (const auto& list : votes) {
      scores.push_back(Score(list, static_cast<Aggregate>(aggregate), roots.size()));
    }
    PostTransform(node.Int("post_transform", 0), scores);
    for (int64_t i = 0; i < target_count; ++i) y.SetDouble(row * target_count + i, scores[i]);
  }
  return {y};
}

}  // namespace onnxcl::frontend
