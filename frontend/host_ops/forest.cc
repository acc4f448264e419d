#include "frontend/host_ops/forest.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

namespace onnxcl::frontend {
namespace {

template <typename T>
const T& At(const std::vector<T>& list, int64_t index) {
  ONNXCL_REQUIRE(index >= 0 && index < std::ssize(list), "the trees refer to a missing entry");
  return list[index];
}

// The position of `name` in `names`, as an enumerator.
template <typename Enum>
Enum Named(const std::vector<std::string>& names, const std::string& name) {
  const auto found = std::ranges::find(names, name);
  ONNXCL_SUPPORTED(found != names.end(), "the mode '", name, "' is not supported");
  return static_cast<Enum>(found - names.begin());
}

std::vector<double> Reals(const SourceNode& node, const std::string& name) {
  if (node.Has(name + "_as_tensor")) return node.TensorAttribute(name + "_as_tensor").ToDoubles();
  const std::vector<float> values = node.Floats(name);
  return {values.begin(), values.end()};
}

std::vector<int64_t> MissingPasses(const SourceNode& node, size_t count) {
  const std::vector<int64_t> flags = node.Ints("nodes_missing_value_tracks_true");
  return flags.empty() ? Extents(count) : flags;
}

Forest Checked(Forest forest, const SourceNode& node) {
  const auto check = [&](Forest::Place place) {
    place.is_leaf ? void(At(forest.leaves, place.index)) : void(At(forest.branches, place.index));
  };
  std::ranges::for_each(forest.roots, check);
  for (const Forest::Branch& branch : forest.branches) {
    check(branch.if_true);
    check(branch.if_false);
    ONNXCL_REQUIRE(branch.feature >= 0 && branch.feature < INT32_MAX, "a feature is out of range");
    forest.feature_count = std::max(forest.feature_count, branch.feature + 1);
  }
  ONNXCL_REQUIRE(forest.target_count > 0 && forest.target_count <= node.limits.max_nodes,
                 "the number of targets is out of range");
  for (const std::vector<Forest::Vote>& votes : forest.leaves) {
    for (const Forest::Vote& vote : votes) {
      ONNXCL_REQUIRE(vote.target >= 0 && vote.target < forest.target_count,
                     "a leaf's target is out of range");
    }
  }
  ONNXCL_REQUIRE(
      forest.base_values.empty() || std::ssize(forest.base_values) == forest.target_count,
      "base_values needs an entry for each target");
  return forest;
}

// The older ops list leaves among the nodes, which they name by tree and number. The attributes of
// the votes begin with `prefix`.
Forest ReadNumberedNodes(const SourceNode& node, const std::string& prefix) {
  const std::vector<int64_t> trees = node.Ints("nodes_treeids");
  const std::vector<int64_t> numbers = node.Ints("nodes_nodeids");
  const std::vector<std::string> modes = node.Strings("nodes_modes");
  Forest forest{.base_values = Reals(node, "base_values"), .transform = ReadPostTransform(node)};
  std::map<std::pair<int64_t, int64_t>, Forest::Place> places;
  std::set<int64_t> seen_trees;
  int64_t branch_count = 0;
  for (int64_t i = 0; i < std::ssize(trees); ++i) {
    const bool is_leaf = At(modes, i) == "LEAF";
    const Forest::Place place = {is_leaf ? std::ssize(forest.leaves) : branch_count++, is_leaf};
    if (is_leaf) forest.leaves.emplace_back();
    ONNXCL_REQUIRE(places.emplace(std::pair(trees[i], At(numbers, i)), place).second,
                   "a node is listed twice");
    if (seen_trees.insert(trees[i]).second) forest.roots.push_back(place);
  }
  const auto place_of = [&](int64_t tree, int64_t number) {
    const auto found = places.find({tree, number});
    ONNXCL_REQUIRE(found != places.end(), "tree ", tree, " has no node ", number);
    return found->second;
  };

  const std::vector<std::string> tests = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                          "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  const std::vector<int64_t> features = node.Ints("nodes_featureids");
  const std::vector<double> splits = Reals(node, "nodes_values");
  const std::vector<int64_t> missing = MissingPasses(node, trees.size());
  const std::vector<int64_t> if_true = node.Ints("nodes_truenodeids");
  const std::vector<int64_t> if_false = node.Ints("nodes_falsenodeids");
  for (int64_t i = 0; i < std::ssize(trees); ++i) {
    if (modes[i] == "LEAF") continue;
    const auto test = Named<Forest::Test>(tests, modes[i]);
    forest.branches.push_back({test, At(features, i), At(splits, i),
                               At(missing, i) != 0 || test == Forest::Test::kNotEqual,
                               place_of(trees[i], At(if_true, i)),
                               place_of(trees[i], At(if_false, i))});
  }

  const std::vector<int64_t> vote_trees = node.Ints(prefix + "_treeids");
  const std::vector<int64_t> vote_nodes = node.Ints(prefix + "_nodeids");
  const std::vector<int64_t> targets = node.Ints(prefix + "_ids");
  const std::vector<double> weights = Reals(node, prefix + "_weights");
  for (int64_t i = 0; i < std::ssize(vote_trees); ++i) {
    const Forest::Place place = place_of(vote_trees[i], At(vote_nodes, i));
    // Some converters also give weights to branches, where no sample ends.
    if (place.is_leaf) forest.leaves[place.index].push_back({At(targets, i), At(weights, i)});
  }
  return forest;
}

}  // namespace

std::any ReadTreeEnsemble(const SourceNode& node) {
  Forest forest{.target_count = node.Int("n_targets"),
                .aggregate = static_cast<Forest::Aggregate>(node.Int("aggregate_function", 1)),
                .transform = static_cast<PostTransform>(node.Int("post_transform", 0))};
  for (const int64_t root : node.Ints("tree_roots")) forest.roots.push_back({root, false});
  const std::vector<double> weights = node.TensorAttribute("leaf_weights").ToDoubles();
  for (const int64_t target : node.Ints("leaf_targetids")) {
    forest.leaves.push_back({{target, At(weights, std::ssize(forest.leaves))}});
  }
  const std::vector<int64_t> tests = node.TensorAttribute("nodes_modes").ToInts();
  const std::vector<double> splits = node.TensorAttribute("nodes_splits").ToDoubles();
  const std::vector<int64_t> features = node.Ints("nodes_featureids");
  const std::vector<int64_t> missing = MissingPasses(node, tests.size());
  const auto true_indices = node.Ints("nodes_truenodeids");
  const auto true_leaves = node.Ints("nodes_trueleafs");
  const auto false_indices = node.Ints("nodes_falsenodeids");
  const auto false_leaves = node.Ints("nodes_falseleafs");
  std::vector<double> members;
  if (node.Has("membership_values"))
    members = node.TensorAttribute("membership_values").ToDoubles();
  auto next_member = members.begin();
  for (int64_t i = 0; i < std::ssize(tests); ++i) {
    ONNXCL_SUPPORTED(tests[i] >= 0 && tests[i] <= static_cast<int>(Forest::Test::kMember),
                     "unknown node mode ", tests[i]);
    Forest::Branch branch = {static_cast<Forest::Test>(tests[i]),
                             At(features, i),
                             At(splits, i),
                             At(missing, i) != 0,
                             {At(true_indices, i), At(true_leaves, i) != 0},
                             {At(false_indices, i), At(false_leaves, i) != 0}};
    // A NaN ends each branch's set.
    while (branch.test == Forest::Test::kMember && next_member != members.end()) {
      const double member = *next_member++;
      if (std::isnan(member)) break;
      branch.members.push_back(member);
    }
    forest.branches.push_back(std::move(branch));
  }
  return Checked(std::move(forest), node);
}

std::any ReadTreeRegressor(const SourceNode& node) {
  Forest forest = ReadNumberedNodes(node, "target");
  forest.target_count = node.Int("n_targets");
  forest.aggregate = Named<Forest::Aggregate>({"AVERAGE", "SUM", "MIN", "MAX"},
                                              node.String("aggregate_function", "SUM"));
  return Checked(std::move(forest), node);
}

std::any ReadTreeClassifier(const SourceNode& node) {
  Forest forest = ReadNumberedNodes(node, "class");
  forest.target_count = ClassLabels(node).size();
  const std::vector<int64_t> classes = node.Ints("class_ids");
  if (forest.target_count == 2 && std::set(classes.begin(), classes.end()).size() == 1) {
    forest.target_count = 1;
    forest.gives_probability =
        forest.transform == PostTransform::kNone || forest.transform == PostTransform::kProbit;
    for (std::vector<Forest::Vote>& votes : forest.leaves) {
      for (Forest::Vote& vote : votes) {
        vote.target = 0;
        if (vote.weight < 0) forest.gives_probability = false;
      }
    }
    if (forest.base_values.size() == 2) {
      forest.base_values = {forest.base_values[classes[0] == 0 ? 0 : 1]};
    }
  }
  return Checked(std::move(forest), node);
}

}  // namespace onnxcl::frontend
