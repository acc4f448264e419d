// Traversing, rebuilding and printing formulas.

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "absl/strings/str_cat.h"
#include "runtime/ir/expr.h"

namespace onnxcl::ir {
namespace {

std::vector<const Expr*> Walk(const Expr& root) {
  std::vector<const Expr*> order;
  if (root.empty()) return order;
  std::unordered_set<const ExprNode*> seen = {root.get()};
  std::vector<std::pair<const Expr*, size_t>> stack = {{&root, 0}};
  while (!stack.empty()) {
    auto& [expr, next] = stack.back();
    if (next == (*expr)->operands.size()) {
      order.push_back(expr);
      stack.pop_back();
    } else if (const Expr& operand = (*expr)->operands[next++]; seen.insert(operand.get()).second) {
      stack.emplace_back(&operand, 0);
    }
  }
  return order;
}

bool IsAccess(const Expr& x) { return x->op == ExprOp::kRead || x->op == ExprOp::kFetch; }

Expr WithOperands(const Expr& x, std::vector<Expr> operands) {
  if (x->op == ExprOp::kCast) return Cast(operands[0], x.dtype());
  if (x->op == ExprOp::kNarrow) return Cast(operands[0], static_cast<DType>(x->index));
  if (x->op != ExprOp::kFetch) return Apply(x->op, std::move(operands));
  ExprNode node = *x.get();
  node.operands = std::move(operands);
  return Expr(std::move(node));
}

std::string Head(const ExprNode& node) {
  switch (node.op) {
    case ExprOp::kConstant:
      return IsFloat(node.dtype) ? absl::StrCat(node.real) : absl::StrCat(node.integer);
    case ExprOp::kSize:
      return node.size.ToString();
    case ExprOp::kCoordinate:
    case ExprOp::kRead:
    case ExprOp::kFetch:
      return absl::StrCat(Name(node.op), node.index);
    case ExprOp::kCast:
      return Name(node.dtype);
    case ExprOp::kNarrow:
      return Name(static_cast<DType>(node.index));
    default:
      return Name(node.op);
  }
}

}  // namespace

std::vector<const ExprNode*> PostOrder(const Expr& root) {
  std::vector<const ExprNode*> nodes;
  for (const Expr* expr : Walk(root)) nodes.push_back(expr->get());
  return nodes;
}

bool Contains(const Expr& root, ExprOp op) {
  const std::vector<const Expr*> parts = Walk(root);
  return std::any_of(parts.begin(), parts.end(), [&](const Expr* x) { return (*x)->op == op; });
}

Expr Transform(const Expr& root, const std::function<Expr(const Expr&)>& replace) {
  std::unordered_map<const ExprNode*, Expr> rebuilt;
  for (const Expr* expr : Walk(root)) {
    std::vector<Expr> operands;
    bool changed = false;
    for (const Expr& operand : (*expr)->operands) {
      operands.push_back(rebuilt[operand.get()]);
      changed |= operands.back().get() != operand.get();
    }
    const Expr current = changed ? WithOperands(*expr, operands) : *expr;
    // A node that simplified into one of its operands has been offered already.
    const bool offered = std::any_of(operands.begin(), operands.end(),
                                     [&](const Expr& x) { return x.get() == current.get(); });
    const Expr replacement = offered ? Expr() : replace(current);
    rebuilt[expr->get()] = replacement.empty() ? current : replacement;
  }
  return rebuilt[root.get()];
}

Expr Attach(const Expr& root, std::vector<Value>& inputs) {
  std::unordered_map<int, Expr> reads;
  return Transform(root, [&](const Expr& x) -> Expr {
    if (!IsAccess(x) || x->source == nullptr) return {};
    ExprNode node = *x.get();
    const auto position = std::find(inputs.begin(), inputs.end(), node.source);
    node.index = static_cast<int>(position - inputs.begin());
    if (position == inputs.end()) inputs.push_back(node.source);
    node.source = nullptr;
    if (node.op == ExprOp::kFetch) return Expr(std::move(node));
    return reads.try_emplace(node.index, node).first->second;
  });
}

Expr Detach(const Expr& root, Span<Value> inputs) {
  return Transform(root, [&](const Expr& x) -> Expr {
    if (!IsAccess(x) || x->source != nullptr) return {};
    ExprNode node = *x.get();
    node.source = inputs[node.index];
    return Expr(std::move(node));
  });
}

std::string ToString(const Expr& root) {
  const std::vector<const ExprNode*> nodes = PostOrder(root);
  std::unordered_map<const ExprNode*, int> uses;
  for (const ExprNode* node : nodes) {
    for (const Expr& operand : node->operands) ++uses[operand.get()];
  }
  std::string shared;
  int shared_count = 0;
  std::unordered_map<const ExprNode*, std::string> texts;
  for (const ExprNode* node : nodes) {
    std::string text = Head(*node);
    for (size_t i = 0; i < node->operands.size(); ++i) {
      absl::StrAppend(&text, i == 0 ? "(" : ", ", texts[node->operands[i].get()],
                      i + 1 == node->operands.size() ? ")" : "");
    }
    if (uses[node] > 1 && !node->operands.empty()) {
      absl::StrAppend(&shared, "t", shared_count, " = ", text, "; ");
      text = absl::StrCat("t", shared_count++);
    }
    texts[node] = std::move(text);
  }
  return shared + texts[root.get()];
}

}  // namespace onnxcl::ir
