#include "ops/codegen/exact_division.h"

#include <algorithm>

namespace onnxcl::ops {
namespace {

using ir::ExprNode;
using ir::ExprOp;

bool Decides(const ExprNode* node) {
  if (node->operands.empty() || !IsFloat(node->operands[0].dtype())) return false;
  switch (node->op) {
    case ExprOp::kFloor:
    case ExprOp::kCeil:
    case ExprOp::kRound:
    case ExprOp::kRem:
    case ExprOp::kEqual:
    case ExprOp::kLess:
    case ExprOp::kLessEqual:
    // The edges of their domains: the cosine of two equal vectors must not pass 1.
    case ExprOp::kAsin:
    case ExprOp::kAcos:
      return true;
    default:
      return node->op == ExprOp::kCast && !IsFloat(node->dtype);
  }
}

// Nothing exact comes out of these, whatever goes in.
bool Blurs(ExprOp op) { return op >= ExprOp::kExp && op <= ExprOp::kErf; }

bool Blurs(const ir::Node& node) {
  return node.Is<ir::ConvOp>() || node.Is<ir::MatMulOp>() || node.Is<ir::AttentionOp>() ||
         node.Is<ir::SoftmaxOp>() || node.Is<ir::NormOp>() || node.Is<ir::RecurrentOp>();
}

bool Decides(const ir::Node& node) {
  const auto* reduce = node.As<ir::ReduceOp>();
  if (node.Is<ir::SortOp>() || (reduce && reduce->gives != ir::ReduceOp::Gives::kValue))
    return true;
  const auto* map = node.As<ir::MapOp>();
  const auto has_decision = [](const ir::Expr& formula) {
    return std::ranges::any_of(ir::PostOrder(formula),
                               [](const ExprNode* x) { return Decides(x); });
  };
  return has_decision(map != nullptr ? map->expr : node.prologue) || has_decision(node.epilogue);
}

}  // namespace

std::vector<bool> FindDecisiveNodes(ir::Graph& graph) {
  const std::vector<ir::Value> schedule = graph.Schedule();
  std::vector<bool> is_decisive(graph.node_count());
  for (ir::Value output : graph.outputs) is_decisive[output->id] = true;
  for (auto node = schedule.rbegin(); node != schedule.rend(); ++node) {
    if (Blurs(**node) || !(is_decisive[(*node)->id] || Decides(**node))) continue;
    // Its prologue is as decisive as its operands would be.
    if (!(*node)->prologue.empty()) is_decisive[(*node)->id] = true;
    for (ir::Value input : (*node)->inputs) is_decisive[input->id] = true;
  }
  return is_decisive;
}

std::unordered_set<const ExprNode*> DecisiveDivisions(const ir::Expr& root, bool is_root_decisive) {
  const std::vector<const ExprNode*> order = ir::PostOrder(root);
  std::unordered_set<const ExprNode*> decisive;
  if (is_root_decisive) decisive.insert(root.get());
  for (auto node = order.rbegin(); node != order.rend(); ++node) {
    if (!Decides(*node) && (Blurs((*node)->op) || !decisive.contains(*node))) continue;
    for (const ir::Expr& operand : (*node)->operands) decisive.insert(operand.get());
  }
  std::erase_if(decisive, [](const ExprNode* node) {
    return node == nullptr || node->dtype != DType::kFloat32 ||
           (node->op != ExprOp::kDiv && node->op != ExprOp::kSqrt);
  });
  return decisive;
}

}  // namespace onnxcl::ops
