#include "ops/codegen/approximations.h"

#include <algorithm>

namespace onnxcl::ops {
namespace {

using ir::ExprNode;
using ir::ExprOp;

bool IsSmoothArithmetic(ExprOp op) {
  return op == ExprOp::kAdd || op == ExprOp::kMul || op == ExprOp::kDiv || op == ExprOp::kNeg;
}

}  // namespace

std::unordered_set<const ExprNode*> TwoUlpDivisions(const ir::Expr& root, bool is_stored_as_half) {
  const std::vector<const ExprNode*> order = ir::PostOrder(root);
  std::unordered_set<const ExprNode*> inexact;
  for (const ExprNode* node : order) {
    const auto is_inexact = [&](const ir::Expr& x) { return inexact.contains(x.get()); };
    if (node->op == ExprOp::kExp ||
        (IsSmoothArithmetic(node->op) && std::ranges::any_of(node->operands, is_inexact))) {
      inexact.insert(node);
    }
  }
  // Sums are not passed through, as they may cancel and leave only the last bits.
  std::unordered_set<const ExprNode*> needed_exactly;
  if (!is_stored_as_half) needed_exactly.insert(root.get());
  std::unordered_set<const ExprNode*> allowed;
  for (auto next = order.rbegin(); next != order.rend(); ++next) {
    const ExprNode* node = *next;
    const bool is_needed = needed_exactly.contains(node);
    if (node->op == ExprOp::kDiv && node->dtype == DType::kFloat32 &&
        (!is_needed || inexact.contains(node->operands[1].get()))) {
      allowed.insert(node);
    }
    const bool is_product = node->op == ExprOp::kMul || node->op == ExprOp::kDiv;
    if (node->op == ExprOp::kErf || node->op == ExprOp::kTanh || (is_product && !is_needed)) {
      continue;
    }
    for (const ir::Expr& operand : node->operands) needed_exactly.insert(operand.get());
  }
  return allowed;
}

std::unordered_set<const ExprNode*> CoarseErfs(const ir::Expr& root) {
  std::unordered_set<const ExprNode*> coarse;
  const auto is_one = [](const ir::Expr& x) { return ir::ConstantValue(x) == 1; };
  for (const ExprNode* node : ir::PostOrder(root)) {
    if (node->op == ExprOp::kErf && node->dtype == DType::kFloat32 && node != root.get()) {
      coarse.insert(node);
    }
    if (node->op == ExprOp::kAdd && std::ranges::any_of(node->operands, is_one)) continue;
    for (const ir::Expr& operand : node->operands) coarse.erase(operand.get());
  }
  return coarse;
}

}  // namespace onnxcl::ops
