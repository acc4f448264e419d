// Folds per-channel scales after a Conv or MatMul, such as batch normalisation, into its constant
// weights. One bias addition remains.

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "runtime/ir/rewrite.h"
#include "runtime/passes/formulas.h"
#include "runtime/passes/passes.h"

namespace onnxcl::passes {
namespace {

using ir::Builder;
using ir::Expr;
using ir::ExprOp;
using ir::Value;

constexpr int kMostMaps = 5;
constexpr double kLargestScale = 1e3;
// Up to this factor either way, weights are taken to stay in float16's range without a look at
// them.
constexpr double kHarmlessScale = 16;
// The largest weight must lie between these: float16's limit, and 64 times its smallest normal.
constexpr double kLargestWeight = 65504;
constexpr double kSmallestWeight = 0x1p-8;

// product * scale + offset, where an empty part is 0.
struct Affine {
  Expr scale;
  Expr offset;
};

struct Chain {
  Value product;
  Affine affine;
  int maps = 0;
};

int ChannelAxis(Value product) { return product->Is<ir::ConvOp>() ? 1 : product->rank() - 1; }

// The axis of the weights that runs over the output channels, if there is one.
std::optional<int> WeightAxis(Value node) {
  if (const auto* matmul = node->As<ir::MatMulOp>()) {
    if (matmul->form == ir::MatMulOp::Form::kPlain) return node->rank() - 1;
  } else if (const auto* conv = node->As<ir::ConvOp>()) {
    if (!conv->transposed) return 0;
    if (conv->groups == 1) return 1;
  }
  return std::nullopt;
}

bool IsPerChannel(Value operand, Value product) {
  const int axis = ChannelAxis(product) - (product->rank() - operand->rank());
  return operand->is_constant && axis >= 0 && Same(operand->size(), operand->shape[axis]);
}

Expr Plus(const Expr& a, const Expr& b) { return a.empty() ? b : b.empty() ? a : a + b; }

Affine Combined(ExprOp op, const Affine& x, const Expr& factor) {
  const auto apply = [&](const Expr& part) {
    return part.empty() ? part : ir::Apply(op, {part, factor});
  };
  return {apply(x.scale), apply(x.offset)};
}

// Empty if the operation is not linear in what depends on the product.
std::optional<Affine> ApplyLinear(ExprOp op, const Affine& a, const Affine& b) {
  const auto negated = [](const Affine& x) { return Combined(ExprOp::kMul, x, -1); };
  const auto sum = [](const Affine& x, const Affine& y) {
    return Affine{Plus(x.scale, y.scale), Plus(x.offset, y.offset)};
  };
  if (op == ExprOp::kNeg) return negated(a);
  if (op == ExprOp::kAdd) return sum(a, b);
  if (op == ExprOp::kSub) return sum(a, negated(b));
  if (op == ExprOp::kMul && a.scale.empty()) return Combined(op, b, a.offset);
  if ((op == ExprOp::kMul || op == ExprOp::kDiv) && b.scale.empty()) {
    return Combined(op, a, b.offset);
  }
  return std::nullopt;
}

// The Map's formula, given that its input `variable` is `known`.
std::optional<Affine> Analyze(Value map, Value variable, const Affine& known) {
  const Expr formula = MapFormula(map);
  // Only the parts that depend on the variable.
  std::unordered_map<const ir::ExprNode*, Affine> parts;
  const auto affine = [&](const Expr& x) {
    return parts.contains(x.get()) ? parts[x.get()] : Affine{.offset = x};
  };
  const auto varies = [&](const Expr& x) { return parts.contains(x.get()); };
  for (const ir::ExprNode* part : ir::PostOrder(formula)) {
    if (part->op == ExprOp::kFetch || part->op == ExprOp::kCoordinate) return std::nullopt;
    if (part->source == variable) {
      parts[part] = known;
    } else if (std::ranges::any_of(part->operands, varies)) {
      const std::optional<Affine> result =
          ApplyLinear(part->op, affine(part->operands.front()), affine(part->operands.back()));
      if (!result) return std::nullopt;
      parts[part] = *result;
    }
  }
  return affine(formula);
}

std::optional<Chain> FindChain(Value node, int maps_left) {
  if (node->dtype != DType::kFloat32 && node->dtype != DType::kFloat64) return std::nullopt;
  if (WeightAxis(node)) return Chain{node, {.scale = ir::FloatConstant(node->dtype, 1)}};
  if (!node->Is<ir::MapOp>() || maps_left == 0) return std::nullopt;
  const auto varies = [](Value input) { return !input->is_constant; };
  if (std::ranges::count_if(node->inputs, varies) != 1) return std::nullopt;
  Value variable = *std::ranges::find_if(node->inputs, varies);
  if (variable->uses != 1 || !Fills(variable, node->shape)) return std::nullopt;
  const std::optional<Chain> chain = FindChain(variable, maps_left - 1);
  if (!chain) return std::nullopt;
  for (Value input : node->inputs) {
    if (input != variable && !IsPerChannel(input, chain->product)) return std::nullopt;
  }
  const std::optional<Affine> affine = Analyze(node, variable, chain->affine);
  if (!affine) return std::nullopt;
  return Chain{chain->product, *affine, chain->maps + 1};
}

// Empty unless the value is a view of a tensor with finite elements.
std::optional<double> LargestMagnitude(Value value) {
  while (value->is_view() && !value->Is<ir::ReinterpretOp>()) value = value->inputs[0];
  const auto* constant = value->As<ir::ConstantOp>();
  if (constant == nullptr) return std::nullopt;
  double largest = 0;
  for (int64_t i = 0; i < constant->tensor.size(); ++i) {
    const double magnitude = std::abs(constant->tensor.GetDouble(i));
    if (!std::isfinite(magnitude)) return std::nullopt;
    largest = std::max(largest, magnitude);
  }
  return largest;
}

// Whether the scaled weights could still be stored as float16.
bool StaysInRange(Value weights, Value scale) {
  const double factor = LargestMagnitude(scale).value_or(0);
  if (factor > kLargestScale || factor < 1 / kLargestScale) return false;
  if (factor <= kHarmlessScale && factor >= 1 / kHarmlessScale) return true;
  const double largest = factor * LargestMagnitude(weights).value_or(0);
  return largest >= kSmallestWeight && largest <= kLargestWeight;
}

Value ScaleWeights(Builder& builder, Value product, Value scale) {
  Value weights = product->inputs[1];
  // Scaling shared weights would store them twice.
  if (!weights->is_constant || weights->uses != 1 || !StaysInRange(weights, scale)) return nullptr;
  scale = builder.AlongAxis(scale, *WeightAxis(product), weights->rank());
  ir::Node scaled = *product;
  scaled.name.clear();
  scaled.inputs[1] = builder.Map(weights->dtype, ir::Read(weights) * ir::Read(scale));
  return builder.graph().Add(std::move(scaled));
}

Value FoldScale(Builder& builder, Value node) {
  const std::optional<Chain> chain = FindChain(node, kMostMaps);
  if (!chain || chain->maps == 0) return nullptr;
  const auto& [scale, offset] = chain->affine;
  const bool only_merges_biases = ir::ConstantValue(scale) == 1 && chain->maps > 1;
  // One number for all channels costs an epilogue nothing.
  if (IsUniform(scale) && !only_merges_biases) return nullptr;
  Value product = chain->product;
  Shape channels(node->rank(), 1);
  channels[ChannelAxis(product)] = node->shape[ChannelAxis(product)];
  if (!only_merges_biases) {
    product = ScaleWeights(builder, product, builder.Map(node->dtype, channels, scale));
  }
  if (product == nullptr || offset.empty()) return product;
  Value bias = builder.Map(node->dtype, channels, offset);
  return builder.Map(node->dtype, node->shape, ir::Read(product) + ir::Read(bias));
}

}  // namespace

void FoldScales(ir::Graph& graph) { ir::Rewrite(graph, FoldScale); }

}  // namespace onnxcl::passes
