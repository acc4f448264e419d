#include "runtime/passes/formulas.h"

#include <algorithm>

namespace onnxcl::passes {
namespace {

using ir::Expr;
using ir::ExprOp;
using ir::Value;

bool TakesPrologue(const ir::Node& node) {
  return node.Is<ir::ReduceOp>() || node.Is<ir::SoftmaxOp>() || node.Is<ir::NormOp>();
}

bool IsSlow(ExprOp op) { return (op >= ExprOp::kSqrt && op <= ExprOp::kErf) || op == ExprOp::kPow; }

}  // namespace

bool TakesEpilogue(const ir::Node& node) {
  return TakesPrologue(node) || node.Is<ir::MatMulOp>() || node.Is<ir::ConvOp>() ||
         node.Is<ir::PoolOp>() || node.Is<ir::AttentionOp>();
}

Span<Value> OwnOperands(const ir::Node& node) {
  const Span<Value> inputs = node.inputs;
  if (node.Is<ir::MapOp>() || TakesPrologue(node)) return {};
  if (const auto* op = node.As<ir::AppendOp>()) return inputs.first(op->operand_count());
  if (node.Is<ir::PoolOp>()) return inputs.first(1);
  if (const auto* op = node.As<ir::AttentionOp>()) return inputs.first(op->operand_count());
  if (const auto* conv = node.As<ir::ConvOp>()) return inputs.first(conv->integer ? 4 : 2);
  if (const auto* matmul = node.As<ir::MatMulOp>()) {
    return inputs.first(matmul->form == ir::MatMulOp::Form::kPlain ? 2 : 4);
  }
  return inputs;
}

Formulas GetFormulas(const ir::Node& node) {
  const Span<Value> operands = OwnOperands(node);
  Formulas formulas{.operands = {operands.begin(), operands.end()}};
  if (const auto* map = node.As<ir::MapOp>()) {
    formulas.body = ir::Detach(map->expr, node.inputs);
    formulas.domain = node.shape;
  } else if (!node.prologue.empty()) {
    formulas.body = ir::Detach(node.prologue, node.inputs);
    formulas.domain = node.domain;
  } else if (TakesPrologue(node)) {
    formulas.body = ir::Read(node.inputs[0]);
    formulas.domain = node.inputs[0]->shape;
  }
  if (!node.epilogue.empty()) formulas.epilogue = ir::Detach(node.epilogue, node.inputs);
  return formulas;
}

void SetFormulas(ir::Node& node, const Formulas& formulas) {
  std::vector<Value> operands = formulas.operands;
  Expr body = formulas.body;
  if (TakesPrologue(node) && body->op == ExprOp::kRead && Fills(body->source, formulas.domain)) {
    operands = {body->source};
    body = {};
  }
  // Formulas never share an operand's slot, so their text is the same whatever they read.
  node.inputs.assign(operands.size(), nullptr);
  if (!body.empty()) body = ir::Attach(body, node.inputs);
  if (node.Is<ir::MapOp>()) {
    node.op = ir::MapOp{body};
  } else {
    node.prologue = body;
    node.domain = body.empty() ? Shape() : formulas.domain;
  }
  const bool has_epilogue = !formulas.epilogue.empty() && formulas.epilogue->op != ExprOp::kResult;
  node.epilogue = has_epilogue ? ir::Attach(formulas.epilogue, node.inputs) : Expr();
  std::copy(operands.begin(), operands.end(), node.inputs.begin());
}

Expr MapFormula(Value node) {
  const auto* map = node->As<ir::MapOp>();
  return map == nullptr ? Expr() : ir::Detach(map->expr, node->inputs);
}

Expr AsStored(const Expr& element, DType dtype) {
  if (dtype == DType::kFloat16 && element.dtype() == DType::kFloat32) return element;
  return ir::Cast(element, dtype);
}

Expr ReplaceReads(const Expr& formula, Value source, const Expr& replacement) {
  return ir::Transform(formula, [&](const Expr& x) {
    return x->op == ExprOp::kRead && x->source == source ? replacement : Expr();
  });
}

Accesses CountAccesses(const Expr& formula, Value source) {
  Accesses accesses;
  for (const ir::ExprNode* part : ir::PostOrder(formula)) {
    if (part->source != source) continue;
    accesses.reads |= part->op == ExprOp::kRead;
    accesses.fetches += part->op == ExprOp::kFetch ? 1 : 0;
  }
  return accesses;
}

Cost Measure(const Expr& formula) {
  Cost cost;
  for (const ir::ExprNode* part : ir::PostOrder(formula)) {
    cost.operations += part->operands.empty() ? 0 : 1;
    cost.has_slow_operation |= IsSlow(part->op);
  }
  return cost;
}

// Reading has guarded each extent to be equal or 1, so these sizes decide for all inputs.
bool Fills(Value value, Span<Dim> domain) { return Actuals(value->shape) == Actuals(domain); }

bool IsUniform(const Expr& formula) {
  const std::vector<const ir::ExprNode*> parts = ir::PostOrder(formula);
  return std::none_of(parts.begin(), parts.end(), [](const ir::ExprNode* part) {
    return part->op >= ExprOp::kCoordinate && part->op <= ExprOp::kFetch;
  });
}

std::vector<std::vector<Value>> FindReaders(const ir::Graph& graph, Span<Value> schedule) {
  std::vector<std::vector<Value>> readers(graph.node_count());
  const auto add = [&](Value value, Value reader) {
    std::vector<Value>& known = readers[value->id];
    if (known.empty() || known.back() != reader) known.push_back(reader);
  };
  for (Value node : schedule) {
    for (Value input : node->inputs) add(input, node);
  }
  for (Value output : graph.outputs) add(output, nullptr);
  return readers;
}

}  // namespace onnxcl::passes
