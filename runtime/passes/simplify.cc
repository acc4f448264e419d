// Local rewrites that remove a copy.

#include "runtime/ir/rewrite.h"
#include "runtime/passes/formulas.h"
#include "runtime/passes/passes.h"
#include "runtime/passes/views.h"

namespace onnxcl::passes {
namespace {

using ir::Builder;
using ir::Expr;
using ir::ExprOp;
using ir::Value;

// Exporters transpose attention's keys with the batch axes merged, which strides cannot express.
Value SkipBatchMerge(Builder& builder, Value node) {
  if (!IsBatchReshape(node) || !SwapsLastTwoAxes(node->inputs[0])) return nullptr;
  Value merged = node->inputs[0]->inputs[0];
  if (!IsBatchReshape(merged)) return nullptr;
  return builder.Reshape(builder.SwapAxes(merged->inputs[0], -1, -2), node->shape);
}

// A Transpose that moves only axes of extent 1 lets the Reshapes around it merge.
Value DropTransposeInReshape(Builder& builder, Value node) {
  const auto* transpose = node->inputs[0]->As<ir::TransposeOp>();
  if (transpose == nullptr) return nullptr;
  Value x = node->inputs[0]->inputs[0];
  int previous = -1;
  for (const int axis : transpose->permutation) {
    if (Same(x->shape[axis], 1)) continue;
    if (axis < previous) return nullptr;
    previous = axis;
  }
  return builder.Reshape(x, node->shape);
}

// Whether `test` is 0 <= position && position < extent.
bool IsRangeTest(const Expr& test, const Expr& position, Dim extent) {
  if (test->op != ExprOp::kAnd) return false;
  const Expr& low = test->operands[0];
  const Expr& high = test->operands[1];
  return low->op == ExprOp::kLessEqual && ir::ConstantValue(low->operands[0]) == 0 &&
         low->operands[1].get() == position.get() && high->op == ExprOp::kLess &&
         high->operands[0].get() == position.get() && high->operands[1]->op == ExprOp::kSize &&
         Same(high->operands[1]->size, extent);
}

bool IsCoordinate(const Expr& x, int axis) {
  return x->op == ExprOp::kCoordinate && x->index == axis;
}

struct ZeroPadding {
  Value x;
  std::vector<Dim> before;
};

// Matches Pad's formula: Select(the axes' range tests joined by And, Fetch(x, shifted), 0).
std::optional<ZeroPadding> AsZeroPadding(Value node) {
  const Expr pad = MapFormula(node);
  if (pad.empty() || pad->op != ExprOp::kSelect || ir::ConstantValue(pad->operands[2]) != 0) {
    return std::nullopt;
  }
  const Expr& element = pad->operands[1];
  Value x = element->op == ExprOp::kFetch ? element->source : nullptr;
  if (x == nullptr || x->dtype != node->dtype || x->rank() != node->rank()) return std::nullopt;
  ZeroPadding padding = {x, std::vector<Dim>(x->rank(), 0)};
  Expr tests = pad->operands[0];
  for (int axis = x->rank() - 1; axis >= 0; --axis) {
    const Expr& position = element->operands[axis];
    if (IsCoordinate(position, axis) && Same(x->shape[axis], node->shape[axis])) continue;
    if (tests.empty() || position->op != ExprOp::kSub) return std::nullopt;
    const Expr& shift = position->operands[1];
    if (!IsCoordinate(position->operands[0], axis) || shift->op != ExprOp::kSize) {
      return std::nullopt;
    }
    padding.before[axis] = shift->size;
    if (IsRangeTest(tests, position, x->shape[axis])) {
      tests = {};
    } else if (tests->op == ExprOp::kAnd &&
               IsRangeTest(tests->operands[1], position, x->shape[axis])) {
      tests = Expr(tests->operands[0]);
    } else {
      return std::nullopt;
    }
  }
  return tests.empty() ? std::optional(padding) : std::nullopt;
}

Value FoldPadding(Builder& builder, Value node, ir::ConvOp conv) {
  if (conv.transposed || conv.integer) return nullptr;
  Value padded = node->inputs[0];
  const std::optional<ZeroPadding> padding = AsZeroPadding(padded);
  if (!padding) return nullptr;
  for (int axis = 0; axis < node->rank(); ++axis) {
    const Dim before = padding->before[axis];
    const Dim after = padded->shape[axis] - padding->x->shape[axis] - before;
    if (Same(before, 0) && Same(after, 0)) continue;
    if (axis < 2 || before < 0 || after < 0) return nullptr;
    conv.window.pads_begin[axis - 2] += before;
    conv.window.pads_end[axis - 2] += after;
  }
  return builder.Conv(padding->x, node->inputs[1], std::move(conv));
}

// A Reshape that splits axes after a Transpose can go before it, where it may undo a Reshape that
// merged them. PyTorch's multi-head attention merges batch and heads in this way.
Value SplitBeforeTranspose(Builder& builder, Value node) {
  Value transposed = node->inputs[0];
  const auto* transpose = transposed->As<ir::TransposeOp>();
  if (transpose == nullptr || !transposed->inputs[0]->Is<ir::ReshapeOp>()) return nullptr;
  // For each axis before the Transpose, the axes of `node` that it becomes.
  std::vector<std::vector<int>> parts(transposed->rank());
  int next = 0;
  for (int axis = 0; axis < transposed->rank(); ++axis) {
    Dim covered = 1;
    for (; next < node->rank() && covered.nominal() < transposed->shape[axis].nominal(); ++next) {
      parts[transpose->permutation[axis]].push_back(next);
      covered *= node->shape[next];
    }
    if (!Same(covered, transposed->shape[axis])) return nullptr;
  }
  if (next != node->rank()) return nullptr;
  Shape shape;
  std::vector<int> permutation(node->rank());
  for (const std::vector<int>& part : parts) {
    for (const int axis : part) {
      permutation[axis] = static_cast<int>(shape.size());
      shape.push_back(node->shape[axis]);
    }
  }
  return builder.Transpose(builder.Reshape(transposed->inputs[0], shape), permutation);
}

// Concat(-x[n:], x[:n]) along the last axis, as rotary embeddings are exported, is one formula.
Value RotateHalves(Builder& builder, Value node) {
  const int axis = node->As<ir::ConcatOp>()->axis;
  if (node->inputs.size() != 2 || axis != node->rank() - 1) return nullptr;
  const Expr negation = MapFormula(node->inputs[0]);
  if (negation.empty() || negation->op != ExprOp::kNeg ||
      negation->operands[0]->op != ExprOp::kRead) {
    return nullptr;
  }
  Value tail = negation->operands[0]->source;
  Value head = node->inputs[1];
  if (!head->Is<ir::SliceOp>()) return nullptr;
  Value x = head->inputs[0];
  const auto is_part = [&](Value part, Dim start) {
    const auto* slice = part->As<ir::SliceOp>();
    std::vector<Dim> starts(x->rank(), 0);
    starts.back() = start;
    return slice != nullptr && part->inputs[0] == x && SameShape(slice->starts, starts) &&
           slice->steps == std::vector<int64_t>(x->rank(), 1);
  };
  if (!SameShape(x->shape, node->shape) || !SameShape(tail->shape, node->inputs[0]->shape) ||
      !is_part(head, 0) || !is_part(tail, head->shape.back())) {
    return nullptr;
  }
  std::vector<Expr> at = ir::Coordinates(x->rank());
  const Expr negated = ir::Size(tail->shape.back());
  const Expr is_negated = at[axis] < negated;
  at[axis] = ir::Select(is_negated, at[axis] + ir::Size(head->shape.back()), at[axis] - negated);
  const Expr partner = ir::Fetch(x, at);
  return builder.Map(node->dtype, node->shape, ir::Select(is_negated, -partner, partner));
}

Value SimplifyNode(Builder& builder, Value node) {
  if (const auto* conv = node->As<ir::ConvOp>()) return FoldPadding(builder, node, *conv);
  if (node->Is<ir::ConcatOp>()) return RotateHalves(builder, node);
  if (!node->Is<ir::ReshapeOp>()) return nullptr;
  for (const auto rule : {SkipBatchMerge, DropTransposeInReshape, SplitBeforeTranspose}) {
    if (Value simpler = rule(builder, node)) return simpler;
  }
  return nullptr;
}

}  // namespace

void Simplify(ir::Graph& graph) { ir::Rewrite(graph, SimplifyNode); }

}  // namespace onnxcl::passes
