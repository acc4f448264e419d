#pragma once

#include "runtime/ir/builder.h"

// Moving Maps and their operands across views.
namespace onnxcl::passes {

// A view that shows every element exactly once, and so can be undone.
inline bool IsRearrangement(ir::Value node) {
  return node->Is<ir::ReshapeOp>() || node->Is<ir::TransposeOp>();
}

// Axes on either side of a Reshape that hold the same elements. Those of extent 1 are left out.
struct AxisGroup {
  std::vector<int> from;
  std::vector<int> to;
};

std::vector<AxisGroup> GroupAxes(const Shape& from, const Shape& to);

// A Reshape that changes only the axes before the last two.
bool IsBatchReshape(ir::Value node);
bool SwapsLastTwoAxes(ir::Value node);

// What a view or Pool gives for another operand of the same shape, in that operand's type.
ir::Value WithOperand(ir::Builder& builder, ir::Value node, ir::Value operand);

// Takes what broadcasts to `from` to what broadcasts alike once `from` is reshaped to `to`. Null if
// there is no such view.
ir::Value ReshapeOperand(ir::Builder& builder, ir::Value operand, const Shape& from,
                         const Shape& to);
// The same for a detached formula over `from`. Empty if some part cannot cross.
ir::Expr ReshapeFormula(ir::Builder& builder, const ir::Expr& formula, const Shape& from,
                        const Shape& to);

// Turns Map(view(x)) into view(Map(x)) where x could then take in the Map.
void HoistMaps(ir::Graph& graph);
// Turns view(Map(x)) into Map(view(x)) where the readers could then take in the Map.
void SinkMaps(ir::Graph& graph);
// A rule for Rewrite: a Map that only picks whole rows of a fused Norm becomes a Norm of those
// rows.
ir::Value NormalizeGatheredRows(ir::Builder& builder, ir::Value map);

}  // namespace onnxcl::passes
