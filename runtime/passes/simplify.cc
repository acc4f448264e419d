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

bool SwapsLastTwoAxes(Value node) {
  const auto* transpose = node->As<ir::TransposeOp>();
  if (transpose == nullptr) return false;
  for (int axis = 0; axis + 2 < node->rank(); ++axis) {
    if (transpose->permutation[axis] != axis) return false;
  }
  return true;
}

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

Value SimplifyNode(Builder& builder, Value node) {
  if (!node->Is<ir::ReshapeOp>()) return nullptr;
  Value simpler = SkipBatchMerge(builder, node);
  return simpler != nullptr ? simpler : DropTransposeInReshape(builder, node);
}

}  // namespace

void Simplify(ir::Graph& graph) { ir::Rewrite(graph, SimplifyNode); }

}  // namespace onnxcl::passes
