// Recognises MatMul, Maps, Softmax, MatMul as one Attention, whose scores are never stored.

#include <algorithm>

#include "runtime/ir/rewrite.h"
#include "runtime/passes/attention_reads.h"
#include "runtime/passes/formulas.h"
#include "runtime/passes/passes.h"
#include "runtime/passes/views.h"

namespace onnxcl::passes {
namespace {

using ir::Builder;
using ir::Expr;
using ir::ExprOp;
using ir::Value;

// Wider products are not heads, and gain nothing from being one node.
constexpr int64_t kLargestHead = 256;
constexpr int kMostSteps = 12;
constexpr size_t kMostScoreInputs = 6;

bool IsFloatMatMul(Value node) {
  const auto* matmul = node->As<ir::MatMulOp>();
  return matmul != nullptr && matmul->form == ir::MatMulOp::Form::kPlain &&
         ComputeType(node->dtype) == DType::kFloat32;
}

bool IsHeadSize(Dim extent) { return extent.is_constant() && extent.hint() <= kLargestHead; }

Span<Dim> Batch(const Shape& shape) { return Span<Dim>(shape).first(shape.size() - 2); }

// The operand of a Map that only casts between float32 and float16, or null.
Value BeforeCast(Value node) {
  Expr x = MapFormula(node);
  if (x.empty()) return nullptr;
  if (x->op == ExprOp::kNarrow && x->index == static_cast<int>(DType::kFloat16)) x = x->operands[0];
  return x->op == ExprOp::kRead && Fills(x->source, node->shape) ? x->source : nullptr;
}

// `p` in Where(IsNaN(p), 0, p) if nothing else reads it, or null.
Value BeforeNanGuard(Value node) {
  const Expr x = MapFormula(node);
  if (x.empty() || x->op != ExprOp::kSelect || ir::ConstantValue(x->operands[1]) != 0) {
    return nullptr;
  }
  const Expr& condition = x->operands[0];
  if (condition->op != ExprOp::kRead || x->operands[2]->op != ExprOp::kRead) return nullptr;
  Value p = x->operands[2]->source;
  const Expr test = MapFormula(condition->source);
  if (test.empty() || test->op != ExprOp::kIsNan) return nullptr;
  const bool tests_p = test->operands[0]->op == ExprOp::kRead && test->operands[0]->source == p;
  return tests_p && p->uses == 2 && condition->source->uses == 1 && Fills(p, node->shape) ? p
                                                                                          : nullptr;
}

// The Softmax over the last axis that gives `probabilities`, or null.
Value FindSoftmax(Value probabilities, ir::AttentionOp& op) {
  Value node = probabilities;
  if (node->uses != 1) return nullptr;
  for (int step = 0; step < kMostSteps; ++step) {
    if (const auto* softmax = node->As<ir::SoftmaxOp>()) {
      const bool is_plain = !softmax->log && softmax->axes == std::vector<int>{node->rank() - 1};
      return is_plain ? node : nullptr;
    }
    if (Value guarded = BeforeNanGuard(node)) {
      op.nan_is_zero = true;
      node = guarded;
      continue;
    }
    node = IsBatchReshape(node) ? node->inputs[0] : BeforeCast(node);
    if (node == nullptr || node->uses != 1) return nullptr;
  }
  return nullptr;
}

// The nodes from a MatMul up to `scores`, each read only by the next; empty if there are none.
std::vector<Value> FindScoreSteps(Value scores, int steps_left) {
  if (scores->uses != 1 || ComputeType(scores->dtype) != DType::kFloat32) return {};
  if (IsFloatMatMul(scores)) return {scores};
  const bool is_map = scores->Is<ir::MapOp>();
  if (steps_left == 0 || (!is_map && !IsBatchReshape(scores))) return {};
  for (Value input : scores->inputs) {
    if (is_map && !Fills(input, scores->shape)) continue;
    if (is_map && CountAccesses(MapFormula(scores), input).fetches > 0) continue;
    std::vector<Value> steps = FindScoreSteps(input, steps_left - 1);
    if (steps.empty()) continue;
    steps.push_back(scores);
    return steps;
  }
  return {};
}

// The finest of the shapes in which masks and biases are applied.
Shape FindDomain(const std::vector<Value>& steps) {
  Value finest = nullptr;
  for (Value step : steps) {
    const auto* map = step->As<ir::MapOp>();
    if (map == nullptr) continue;
    if (step->inputs.size() == 1 && !ir::Contains(map->expr, ExprOp::kCoordinate)) continue;
    if (finest == nullptr || step->rank() > finest->rank()) finest = step;
  }
  return (finest != nullptr ? finest : steps.front())->shape;
}

// Moves a uniform factor of q or k, under any views, onto the score.
Value Unscaled(Builder& builder, Value operand, Expr& score, int steps_left) {
  if (operand->uses != 1 || steps_left == 0) return operand;
  if (IsRearrangement(operand)) {
    Value inner = Unscaled(builder, operand->inputs[0], score, steps_left - 1);
    return inner == operand->inputs[0] ? operand : WithOperand(builder, operand, inner);
  }
  const Expr x = MapFormula(operand);
  if (x.empty() || (x->op != ExprOp::kMul && x->op != ExprOp::kDiv)) return operand;
  const int side = x->op == ExprOp::kMul && IsUniform(x->operands[0]) ? 1 : 0;
  const Expr& read = x->operands[side];
  const Expr& factor = x->operands[1 - side];
  if (read->op != ExprOp::kRead || !IsUniform(factor)) return operand;
  if (read->source->dtype != operand->dtype || !Fills(read->source, operand->shape)) return operand;
  score = ir::Apply(x->op, {score, factor});
  return read->source;
}

// An operand of `matmul` with the batch axes of `domain`; null if it is broadcast along others.
Value InDomain(Builder& builder, Value operand, const Shape& product, const Shape& domain) {
  if (SameShape(Batch(product), Batch(domain))) return operand;
  if (Actuals(Batch(operand->shape)) != Actuals(Batch(product))) return nullptr;
  Shape shape = domain;
  std::copy(operand->shape.end() - 2, operand->shape.end(), shape.end() - 2);
  return builder.Reshape(operand, shape);
}

Value MakeAttention(Builder& builder, Value node, const ir::AttentionOp& op,
                    const std::vector<Value>& steps, const Shape& domain) {
  Value first = steps.front();
  Expr score = ir::Result(DType::kFloat32);
  Value q = Unscaled(builder, first->inputs[0], score, kMostSteps);
  Value k = Unscaled(builder, first->inputs[1], score, kMostSteps);
  for (size_t i = 1; i < steps.size(); ++i) {
    if (!steps[i]->Is<ir::MapOp>()) continue;
    Expr step = ReplaceReads(MapFormula(steps[i]), steps[i - 1], ir::Result(DType::kFloat32));
    if (!SameShape(steps[i]->shape, domain))
      step = ReshapeFormula(builder, step, steps[i]->shape, domain);
    if (step.empty()) return nullptr;
    const Expr before = AsStored(score, steps[i - 1]->dtype);
    score = ir::Transform(
        step, [&](const Expr& x) { return x->op == ExprOp::kResult ? before : Expr(); });
  }
  q = InDomain(builder, q, first->shape, domain);
  k = InDomain(builder, k, first->shape, domain);
  Value v = InDomain(builder, node->inputs[1], node->shape, domain);
  if (q == nullptr || k == nullptr || v == nullptr) return nullptr;
  if (q->dtype != k->dtype || q->dtype != v->dtype) return nullptr;

  ir::Node attention{.op = op, .dtype = node->dtype, .shape = domain};
  attention.shape.back() = node->shape.back();
  SetFormulas(attention, {.operands = {q, k, v}, .body = score, .domain = domain});
  if (attention.inputs.size() > 3 + kMostScoreInputs) return nullptr;
  // Under a Reshape, Rewrite would not pass the origins on to the Attention.
  for (Value step : steps) ir::MergeOrigins(attention.origins, step->origins);
  ir::MergeOrigins(attention.origins, node->inputs[0]->origins);
  ir::MergeOrigins(attention.origins, node->origins);
  return builder.Reshape(builder.graph().Add(std::move(attention)), node->shape);
}

Value Recognize(Builder& builder, Value node) {
  if (!IsFloatMatMul(node) || node->is_constant || !IsHeadSize(node->shape.back())) return nullptr;
  Value probabilities = node->inputs[0];
  if (Actuals(Batch(probabilities->shape)) != Actuals(Batch(node->shape))) return nullptr;
  ir::AttentionOp op;
  Value softmax = FindSoftmax(probabilities, op);
  if (softmax == nullptr || softmax->is_constant) return nullptr;
  const std::vector<Value> steps = FindScoreSteps(softmax->inputs[0], kMostSteps);
  if (steps.empty() || !IsHeadSize(steps.front()->inputs[0]->shape.back())) return nullptr;
  return MakeAttention(builder, node, op, steps, FindDomain(steps));
}

}  // namespace

void RecognizeAttention(ir::Graph& graph) {
  ir::Rewrite(graph, Recognize);
  FindVisibleRanges(graph);
  ShareKeyHeads(graph);
}

}  // namespace onnxcl::passes
