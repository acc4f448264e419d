// Chooses which float32 products run narrower, and which tensors are stored as float16.

#include "runtime/base/precision.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "runtime/ir/builder.h"
#include "runtime/passes/formulas.h"
#include "runtime/passes/influence.h"
#include "runtime/passes/passes.h"
#include "runtime/passes/ranges.h"
#include "runtime/passes/views.h"

namespace onnxcl::passes {
namespace {

using ir::Value;

constexpr int kMostViews = 6;
constexpr int kLargestSplit = 4;
// Fewer take less time than a launch on any device.
constexpr int64_t kFewestProductsForCast = 1 << 16;

// The operands that a Conv, MatMul or Attention multiplies, if they are all of `dtype`.
Span<Value> Factors(Value node, DType dtype = DType::kFloat32) {
  Span<Value> factors;
  if (node->Is<ir::AttentionOp>()) {
    factors = OwnOperands(*node).first(3);
  } else if (node->Is<ir::ConvOp>()) {
    factors = OwnOperands(*node);
  } else if (const auto* matmul = node->As<ir::MatMulOp>()) {
    factors = OwnOperands(*node).first(matmul->form == ir::MatMulOp::Form::kPlain ? 2 : 1);
  }
  const auto has_type = [&](Value factor) { return factor->dtype == dtype; };
  return std::ranges::all_of(factors, has_type) ? factors : Span<Value>();
}

// How many products each result of a MatMul or Conv adds up, if that is the same in every run.
std::optional<int64_t> TermsOf(Value node) {
  if (node->Is<ir::AttentionOp>()) return std::nullopt;
  const Shape& shape = node->inputs[0]->shape;
  const auto* conv = node->As<ir::ConvOp>();
  const Dim channels = conv != nullptr ? shape[1] : shape.back();
  if (!channels.is_constant()) return std::nullopt;
  return conv != nullptr ? channels.hint() / conv->groups * ElementCount(conv->window.size)
                         : channels.hint();
}

bool HasShortSums(Value node) {
  const std::optional<int64_t> terms = TermsOf(node);
  return terms && *terms <= ir::kLongestHalfSum;
}

ir::Numerics FastNumerics(Value node) {
  constexpr auto kHalf = ir::Numerics::Arithmetic::kHalf;
  if (node->Is<ir::MapOp>()) {
    const bool suits = node->dtype == DType::kFloat16 && SuitsHalfArithmetic(MapFormula(node));
    return suits ? ir::Numerics{kHalf} : ir::Numerics();
  }
  if (Factors(node, DType::kFloat16).empty()) return {};
  return {kHalf, HasShortSums(node) ? DType::kFloat16 : DType::kFloat32};
}

// The node and its inputs must have one type.
bool MovesData(Value node) {
  return (node->is_view() && !node->Is<ir::ReinterpretOp>()) || node->Is<ir::ConcatOp>();
}

bool ShowsCache(Value node) {
  while (node->is_view()) node = node->inputs[0];
  return node->Is<ir::AppendOp>();
}

bool ShowsMuchOfItsSource(Value node) {
  if (node->is_constant || !node->is_view() || !MovesData(node)) return false;
  return node->size().nominal() * kLargestSplit >= node->inputs[0]->size().nominal();
}

// The nodes that compute in float32: those named, and products whose sums need every bit.
class KeptNodes {
 public:
  KeptNodes(ir::Graph& graph, const ModelOptions& options)
      : names_(options.fp32_nodes.begin(), options.fp32_nodes.end()),
        has_wide_sums_(FindWideSums(graph, graph.Schedule())) {}

  bool Has(Value node) const {
    if (node->id < has_wide_sums_.size() && has_wide_sums_[node->id] && !Factors(node).empty()) {
      return true;
    }
    return std::ranges::any_of(node->origins,
                               [&](const auto& origin) { return names_.contains(origin->name); });
  }

 private:
  std::unordered_set<std::string> names_;
  std::vector<bool> has_wide_sums_;
};

// Sets of nodes that must be stored in one type. A set narrows if one member gains by it and no
// member forbids it.
class StorageSets {
 public:
  explicit StorageSets(int node_count) : parents_(node_count), votes_(node_count) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  void Join(Value a, Value b) {
    const int from = Find(a);
    const int into = Find(b);
    parents_[from] = into;
    votes_[into] = std::max(votes_[into], votes_[from]);
  }
  void Want(Value node) { Cast(node, Vote::kWanted); }
  void Forbid(Value node) { Cast(node, Vote::kForbidden); }
  bool Narrows(Value node) { return votes_[Find(node)] == Vote::kWanted; }

 private:
  enum class Vote { kNone, kWanted, kForbidden };

  void Cast(Value node, Vote vote) {
    Vote& known = votes_[Find(node)];
    known = std::max(known, vote);
  }

  int Find(Value node) {
    int id = node->id;
    while (parents_[id] != id) id = parents_[id] = parents_[parents_[id]];
    return id;
  }

  std::vector<int> parents_;
  std::vector<Vote> votes_;
};

class HalfPrecision {
 public:
  HalfPrecision(ir::Graph& graph, const KeptNodes& kept, bool products_fit)
      : graph_(graph),
        kept_(kept),
        schedule_(graph.Schedule()),
        is_large_(FindLargeValues(graph, schedule_, products_fit)),
        is_sensitive_(FindSensitiveValues(graph, schedule_)),
        is_activation_(graph.node_count()),
        sets_(graph.node_count()) {}

  void Apply() {
    for (Value output : graph_.outputs) {
      // The executor widens a cache for whoever reads it.
      if (!output->Is<ir::AppendOp>()) sets_.Forbid(output);
    }
    for (Value node : schedule_) Vote(node);
    for (Value node : schedule_) {
      if (sets_.Narrows(node)) node->dtype = DType::kFloat16;
    }
    for (const auto& [product, factor_count] : products_) {
      if (IsNotWorthItsCast(product)) continue;
      for (size_t i = 0; i < factor_count; ++i) product->inputs[i] = AsHalf(product->inputs[i]);
    }
  }

 private:
  bool MultipliesHalves(Value node) const {
    // In decoding, narrowing a cache that is copied would cost more than the one pass over it.
    if (node->Is<ir::AttentionOp>() && Same(node->shape[node->rank() - 2], 1) &&
        !ShowsCache(node->inputs[1])) {
      return false;
    }
    const Span<Value> factors = Factors(node);
    return !factors.empty() && !node->is_constant && !kept_.Has(node) &&
           std::ranges::none_of(factors, [&](Value factor) { return is_large_[factor->id]; });
  }

  // A Concat that stays float32, such as a state that is also an output, takes a launch to narrow.
  static bool IsNotWorthItsCast(Value product) {
    Value source = product->inputs[0];
    while (source->is_view()) source = source->inputs[0];
    const std::optional<int64_t> terms = TermsOf(product);
    return source->Is<ir::ConcatOp>() && !Factors(product).empty() && terms &&
           product->size().is_constant() &&
           product->size().hint() * *terms < kFewestProductsForCast;
  }

  void Vote(Value node) {
    if (MultipliesHalves(node)) {
      products_.emplace_back(node, Factors(node).size());
      for (Value factor : Factors(node)) sets_.Want(factor);
      is_activation_[node->id] = true;
    } else {
      for (Value factor : Factors(node)) sets_.Forbid(factor);
      is_activation_[node->id] =
          !node->Is<ir::ReduceOp>() && !node->Is<ir::AppendOp>() &&
          std::ranges::any_of(node->inputs, [&](Value x) -> bool { return is_activation_[x->id]; });
    }
    if (is_activation_[node->id]) sets_.Want(node);
    if (node->dtype != DType::kFloat32 || node->is_constant || is_large_[node->id] ||
        is_sensitive_[node->id]) {
      sets_.Forbid(node);
    }
    if (kept_.Has(node) || (!HasFormulas(*node) && !MovesData(node))) {
      sets_.Forbid(node);
      for (Value input : node->inputs) sets_.Forbid(input);
    }
    if (!MovesData(node)) return;
    for (Value input : node->inputs) sets_.Join(node, input);
  }

  // Casts before views, so that Q, K and V cut from one tensor share a cast.
  Value AsHalf(Value factor, int views_left = kMostViews) {
    if (factor->dtype == DType::kFloat16) return factor;
    Value& half = halves_[factor];
    if (half != nullptr) return half;
    ir::Builder builder(graph_);
    builder.set_origins(factor->origins);
    if (views_left > 0 && ShowsMuchOfItsSource(factor)) {
      return half = WithOperand(builder, factor, AsHalf(factor->inputs[0], views_left - 1));
    }
    // Computed weights are narrowed as they are computed, and never stored in float32.
    const bool recompute = factor->is_constant && factor->Is<ir::MapOp>();
    half = builder.Map(DType::kFloat16, factor->shape,
                       recompute ? MapFormula(factor) : ir::Read(factor));
    return half;
  }

  ir::Graph& graph_;
  const KeptNodes& kept_;
  std::vector<Value> schedule_;
  // By id.
  std::vector<bool> is_large_;
  std::vector<bool> is_sensitive_;
  std::vector<bool> is_activation_;
  StorageSets sets_;
  // Each with its number of factors.
  std::vector<std::pair<Value, size_t>> products_;
  std::unordered_map<Value, Value> halves_;
};

}  // namespace

void ApplyPrecision(ir::Graph& graph, const ModelOptions& options) {
  const std::vector<Value> schedule = graph.Schedule();
  const std::vector<bool> has_exact_sums = FindExactSums(graph, schedule);
  for (Value node : schedule) node->keeps_exact_zeros = has_exact_sums[node->id];
  if (options.precision == Precision::kFp32) return;
  const KeptNodes kept(graph, options);
  if (StoresHalves(options.precision))
    HalfPrecision(graph, kept, options.products_fit_half).Apply();
  for (Value node : graph.Schedule()) {
    if (node->is_constant || kept.Has(node)) continue;
    if (options.precision == Precision::kFp16Fast) node->numerics = FastNumerics(node);
    if (options.precision == Precision::kTf32 && !Factors(node).empty()) {
      node->numerics.arithmetic = ir::Numerics::Arithmetic::kTf32;
    }
  }
}

}  // namespace onnxcl::passes
