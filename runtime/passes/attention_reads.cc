#include "runtime/passes/attention_reads.h"

#include <map>

#include "runtime/ir/rewrite.h"
#include "runtime/passes/formulas.h"
#include "runtime/passes/views.h"

namespace onnxcl::passes {
namespace {

using ir::Builder;
using ir::Expr;
using ir::ExprOp;
using ir::Value;

// Finding a range takes three launches, which only this many queries or cache entries repay.
constexpr int64_t kFewestQueries = 256;
constexpr int64_t kFewestEntries = 1024;
// Scores lowered by this much get a weight of exactly 0 beside any visible key.
constexpr double kHidingHalf = -65504;
constexpr double kHidingFloat = -1e8;

struct Mask {
  Value tensor = nullptr;
  // For booleans.
  bool true_hides = false;

  auto operator<=>(const Mask&) const = default;
};

Expr Unrounded(Expr x) {
  while (x->op == ExprOp::kNarrow) x = Expr(x->operands[0]);
  return x;
}

// The tensor that is added to the score, or that selects it, last of all.
Mask MaskOf(const Expr& score) {
  const Expr x = Unrounded(score);
  if (x->op == ExprOp::kAdd) {
    for (const Expr& term : x->operands) {
      if (term->op == ExprOp::kRead) return {term->source};
    }
  }
  if (x->op != ExprOp::kSelect || x->operands[0]->op != ExprOp::kRead) return {};
  for (const bool true_hides : {false, true}) {
    if (ir::ConstantValue(Unrounded(x->operands[true_hides ? 1 : 2])).value_or(0) <= kHidingHalf) {
      return {x->operands[0]->source, true_hides};
    }
  }
  return {};
}

// A query that sees no key gets them all, so that it comes out as before.
Value RangeOf(Builder& builder, const Mask& mask) {
  using Gives = ir::ReduceOp::Gives;
  Expr is_visible = ir::Read(mask.tensor);
  if (mask.tensor->dtype != DType::kBool) {
    is_visible =
        ir::Not(is_visible <= (mask.tensor->dtype == DType::kFloat16 ? kHidingHalf : kHidingFloat));
  }
  if (mask.true_hides) is_visible = ir::Not(is_visible);
  Value visible = builder.Map(DType::kUInt8, ir::Cast(is_visible, DType::kUInt8));
  const auto bound = [&](Gives gives) {
    return ir::Cast(ir::Read(builder.Reduce(visible, ir::Combine::kMax, {-1}, gives)),
                    DType::kInt32);
  };
  Shape shape = visible->shape;
  shape.back() = 2;
  const Expr is_first = ir::Equal(ir::Coordinate(visible->rank() - 1), 0);
  return builder.Map(DType::kInt32, shape,
                     ir::Select(is_first, bound(Gives::kFirstIndex), bound(Gives::kLastIndex) + 1));
}

Value SinkOf(Value attention) {
  const ir::AttentionOp& op = *attention->As<ir::AttentionOp>();
  return op.has_sink ? attention->inputs[op.operand_count() - 1] : nullptr;
}

// The Broadcast that an operand shows with some batch axes merged, as [..., N, D]; or null.
Value Repeated(Value operand, bool is_transposed) {
  while (IsBatchReshape(operand) || SwapsLastTwoAxes(operand)) {
    is_transposed ^= operand->Is<ir::TransposeOp>();
    operand = operand->inputs[0];
  }
  const bool repeats =
      operand->Is<ir::BroadcastOp>() && operand->inputs[0]->rank() >= 2 &&
      SameShape(Span<Dim>(operand->shape).last(2), Span<Dim>(operand->inputs[0]->shape).last(2));
  return repeats && !is_transposed ? operand : nullptr;
}

Shape WithLastTwo(Shape shape, const Shape& from) {
  std::copy(from.end() - 2, from.end(), shape.end() - 2);
  return shape;
}

Value Regroup(Builder& builder, Value node) {
  const auto* op = node->As<ir::AttentionOp>();
  if (op == nullptr) return nullptr;
  Value keys = Repeated(node->inputs[1], true);
  Value values = Repeated(node->inputs[2], false);
  if (keys == nullptr || values == nullptr) return nullptr;
  const Shape& grouped = keys->shape;
  const auto is_whole = [&](Value x) { return Fills(x, WithLastTwo(node->shape, x->shape)); };
  if (!Fills(values, WithLastTwo(grouped, values->shape)) ||
      !std::ranges::all_of(OwnOperands(*node).first(3), is_whole)) {
    return nullptr;
  }
  const Formulas formulas = GetFormulas(*node);
  const Expr score = ReshapeFormula(builder, formulas.body, formulas.domain,
                                    WithLastTwo(grouped, formulas.domain));
  bool crosses = !score.empty();
  const auto regrouped = [&](Value x) -> Value {
    if (x == nullptr) return x;
    x = ReshapeOperand(builder, x, WithLastTwo(node->shape, x->shape),
                       WithLastTwo(grouped, x->shape));
    crosses &= x != nullptr;
    return x;
  };
  Value q = regrouped(node->inputs[0]);
  Value range = regrouped(op->has_range ? node->inputs[3] : nullptr);
  Value sink = regrouped(SinkOf(node));
  if (!crosses) return nullptr;
  const auto source = [&](Value x) { return builder.ToRank(x->inputs[0], x->rank()); };
  return builder.Reshape(builder.Attention(q, builder.SwapAxes(source(keys), -1, -2),
                                           source(values), score, range, sink, op->nan_is_zero),
                         node->shape);
}

}  // namespace

void FindVisibleRanges(ir::Graph& graph) {
  std::map<Mask, Value> ranges;
  ir::Rewrite(graph, [&](Builder& builder, Value node) -> Value {
    const auto* op = node->As<ir::AttentionOp>();
    if (op == nullptr || op->has_range || op->has_sink) return nullptr;
    const Formulas formulas = GetFormulas(*node);
    const Dim queries = node->shape.end()[-2];
    const Dim keys = formulas.domain.back();
    const bool is_long = !queries.is_constant() || queries.hint() >= kFewestQueries ||
                         (keys.is_constant() && keys.hint() >= kFewestEntries);
    const Mask mask = MaskOf(formulas.body);
    // A tensor as large as the scores is a bias, and as costly to search as to use.
    if (!is_long || mask.tensor == nullptr || mask.tensor->rank() < 2 ||
        Fills(mask.tensor, formulas.domain) || !Same(mask.tensor->shape.back(), keys) ||
        !Same(mask.tensor->shape.end()[-2], queries)) {
      return nullptr;
    }
    Value& range = ranges[mask];
    if (range == nullptr) range = RangeOf(builder, mask);
    return builder.Attention(node->inputs[0], node->inputs[1], node->inputs[2], formulas.body,
                             range, nullptr, op->nan_is_zero);
  });
}

void ShareKeyHeads(ir::Graph& graph) { ir::Rewrite(graph, Regroup); }

}  // namespace onnxcl::passes
