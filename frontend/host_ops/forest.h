#pragma once

#include <any>
#include <vector>

#include "frontend/host_ops/scores.h"

// The trees of TreeEnsemble, TreeEnsembleRegressor and TreeEnsembleClassifier in one form, in which
// every index is in range.
namespace onnxcl::frontend {

struct Forest {
  // Numbered as in TreeEnsemble's attributes.
  enum class Test { kAtMost, kBelow, kAtLeast, kAbove, kEqual, kNotEqual, kMember };
  enum class Aggregate { kAverage, kSum, kMin, kMax };

  // A leaf, or a branch.
  struct Place {
    int64_t index;
    bool is_leaf;
  };

  struct Branch {
    Test test;
    int64_t feature;
    double split;
    bool missing_passes;
    Place if_true;
    Place if_false;
    std::vector<double> members;
  };

  struct Vote {
    int64_t target;
    double weight;
  };

  std::vector<Place> roots;
  std::vector<Branch> branches;
  std::vector<std::vector<Vote>> leaves;
  int64_t target_count = 0;
  int64_t feature_count = 0;
  Aggregate aggregate = Aggregate::kSum;
  // Empty, or one for each target.
  std::vector<double> base_values;
  PostTransform transform = PostTransform::kNone;
  // A classifier of two classes may have one target: the second class's probability, or else a
  // score that is positive for it.
  bool gives_probability = false;
};

// Each gives a Forest. The hit rates are only a hint about speed.
std::any ReadTreeEnsemble(const SourceNode& node);
std::any ReadTreeRegressor(const SourceNode& node);
std::any ReadTreeClassifier(const SourceNode& node);

std::vector<Datum> RegressByTrees(const SourceNode& node, Span<Datum> inputs);
std::vector<Datum> ClassifyByTrees(const SourceNode& node, Span<Datum> inputs);

}  // namespace onnxcl::frontend
