#include "ops/codegen/formula.h"

namespace onnxcl::ops {

Formula Formula::Of(const Operand& operand) {
  Formula formula;
  formula.expr = formula.Read(operand);
  return formula;
}

Formula Formula::Prologue(const planner::Site& site) {
  if (site.node.prologue.empty()) return Of(site.inputs[0]);
  return {site.node.prologue, site.inputs};
}

Formula Formula::Epilogue(const planner::Site& site) {
  if (site.node.epilogue.empty()) return {ir::Result(site.node.dtype)};
  return {site.node.epilogue, site.inputs};
}

ir::Expr Formula::Read(const Operand& operand) {
  inputs.push_back(operand);
  return ir::Expr({.op = ir::ExprOp::kRead,
                   .dtype = ComputeType(operand.dtype),
                   .index = static_cast<int>(inputs.size()) - 1});
}

ir::Expr Formula::Fetch(const Operand& operand, std::vector<ir::Expr> coordinates) {
  ir::ExprNode node = *Read(operand).get();
  node.op = ir::ExprOp::kFetch;
  node.operands = std::move(coordinates);
  return ir::Expr(std::move(node));
}

ir::Expr Formula::Include(const Formula& other) {
  const int first = static_cast<int>(inputs.size());
  inputs.insert(inputs.end(), other.inputs.begin(), other.inputs.end());
  return ir::Transform(other.expr, [&](const ir::Expr& x) -> ir::Expr {
    if (x->op != ir::ExprOp::kRead && x->op != ir::ExprOp::kFetch) return {};
    ir::ExprNode node = *x.get();
    node.index += first;
    return ir::Expr(std::move(node));
  });
}

void Formula::ReplaceResult(const ir::Expr& value) {
  expr = ir::Transform(
      expr, [&](const ir::Expr& x) { return x->op == ir::ExprOp::kResult ? value : ir::Expr(); });
}

}  // namespace onnxcl::ops
