// Recognises layer and RMS normalisation written out as means, squares and roots, and softmax
// written out as a maximum, exponentials and a sum.

#include "runtime/ir/rewrite.h"
#include "runtime/passes/formulas.h"
#include "runtime/passes/passes.h"

namespace onnxcl::passes {
namespace {

using ir::Expr;
using ir::ExprOp;
using ir::Value;

constexpr int kMostCasts = 4;

bool IsFloatCopy(Value node) {
  const auto* map = node->As<ir::MapOp>();
  return map != nullptr && map->expr->op == ExprOp::kRead && node->dtype == DType::kFloat32 &&
         Fills(node->inputs[0], node->shape);
}

// Looks through widening casts.
Value Origin(Value value) { return IsFloatCopy(value) ? value->inputs[0] : value; }

// The tensor that `x` only reads, or null.
Value TensorOf(const Expr& x) { return x->op == ExprOp::kRead ? Origin(x->source) : nullptr; }

// Looks through stored Maps and rounding to float16, to the operation that gives `x`.
Expr Opened(Expr x) {
  for (int step = 0; step < kMostCasts; ++step) {
    if (x->op == ExprOp::kNarrow && x->index == static_cast<int>(DType::kFloat16)) {
      x = x->operands[0];
    } else if (x->op == ExprOp::kRead && x->source->Is<ir::MapOp>()) {
      x = MapFormula(x->source);
    }
  }
  return x;
}

bool IsCount(Expr x, Dim count) {
  if (x->op == ExprOp::kCast) x = x->operands[0];
  if (x->op == ExprOp::kSize) return Same(x->size, count);
  return count.is_constant() && ir::ConstantValue(x) == static_cast<double>(count.hint());
}

// The sum that `formula` divides by its number of terms, or null.
Value SumInMean(const Expr& formula) {
  const Expr x = Opened(formula);
  if (x->op != ExprOp::kDiv) return nullptr;
  Value sum = TensorOf(x->operands[0]);
  const auto* reduce = sum == nullptr ? nullptr : sum->As<ir::ReduceOp>();
  if (reduce == nullptr || reduce->combine != ir::Combine::kSum) return nullptr;
  Dim count = 1;
  for (const int axis : reduce->axes) count *= sum->inputs[0]->shape[axis];
  return IsCount(x->operands[1], count) ? sum : nullptr;
}

const std::vector<int>& AxesOf(Value reduce) { return reduce->As<ir::ReduceOp>()->axes; }

// `v` in op(v), or empty.
Expr OperandOf(ExprOp op, const Expr& formula) {
  const Expr x = Opened(formula);
  return x->op == op ? x->operands[0] : Expr();
}

// `v` in 1 / sqrt(v) or pow(v, -0.5), or empty.
Expr UnderInverseRoot(const Expr& formula) {
  const Expr x = Opened(formula);
  if (x->op == ExprOp::kPow && ir::ConstantValue(x->operands[1]) == -0.5) return x->operands[0];
  if (x->op != ExprOp::kDiv || ir::ConstantValue(x->operands[0]) != 1) return {};
  return OperandOf(ExprOp::kSqrt, x->operands[1]);
}

bool IsSquareOf(Value square, Value x) {
  const Expr product = Opened(ir::Read(square));
  return product->op == ExprOp::kMul && TensorOf(product->operands[0]) == x &&
         TensorOf(product->operands[1]) == x && Fills(x, square->shape);
}

// `x` if `centered` is x - mean(x) over the axes, else null.
Value BeforeCentering(Value centered, const std::vector<int>& axes) {
  const Expr difference = MapFormula(centered);
  if (difference.empty() || difference->op != ExprOp::kSub) return nullptr;
  Value x = TensorOf(difference->operands[0]);
  Value sum = SumInMean(difference->operands[1]);
  if (x == nullptr || sum == nullptr || !Fills(x, centered->shape)) return nullptr;
  return Origin(sum->inputs[0]) == x && AxesOf(sum) == axes ? x : nullptr;
}

// Matches numerator / sqrt(radicand).
Value MakeNorm(ir::Builder& builder, Value node, const Expr& numerator, const Expr& radicand) {
  Value x = TensorOf(numerator);
  if (x == nullptr || radicand.empty() || !Fills(x, node->shape)) return nullptr;
  const Expr padded = Opened(radicand);
  if (padded->op != ExprOp::kAdd) return nullptr;
  const int epsilon_side = ir::ConstantValue(padded->operands[0]) ? 0 : 1;
  const std::optional<double> epsilon = ir::ConstantValue(padded->operands[epsilon_side]);
  Value sum = SumInMean(padded->operands[1 - epsilon_side]);
  if (!epsilon || sum == nullptr || !IsSquareOf(sum->inputs[0], x)) return nullptr;
  Value uncentered = BeforeCentering(x, AxesOf(sum));
  Value operand = builder.Cast(uncentered != nullptr ? uncentered : x, node->dtype);
  return builder.Norm(operand, AxesOf(sum), static_cast<float>(*epsilon), uncentered != nullptr);
}

Value RecognizeNorm(ir::Builder& builder, Value node) {
  const auto* map = node->As<ir::MapOp>();
  if (map == nullptr || node->inputs.size() != 2) return nullptr;
  if (node->dtype != DType::kFloat32 && node->dtype != DType::kFloat16) return nullptr;
  if (map->expr->op != ExprOp::kDiv && map->expr->op != ExprOp::kMul) return nullptr;
  const Expr formula = MapFormula(node);
  const Expr& a = formula->operands[0];
  const Expr& b = formula->operands[1];
  if (formula->op == ExprOp::kDiv) return MakeNorm(builder, node, a, OperandOf(ExprOp::kSqrt, b));
  if (Value norm = MakeNorm(builder, node, a, UnderInverseRoot(b))) return norm;
  return MakeNorm(builder, node, b, UnderInverseRoot(a));
}

// The reduction that `x` only reads, if it gives values and is of that kind; else null.
Value ReductionOf(const Expr& x, ir::Combine combine) {
  Value node = TensorOf(x);
  const auto* reduce = node == nullptr ? nullptr : node->As<ir::ReduceOp>();
  const bool fits = reduce != nullptr && reduce->combine == combine &&
                    reduce->gives == ir::ReduceOp::Gives::kValue;
  return fits ? node : nullptr;
}

// With s = x - max(x), matches exp(s) / sum(exp(s)) and s - log(sum(exp(s))).
Value RecognizeSoftmax(ir::Builder& builder, Value node) {
  const auto* map = node->As<ir::MapOp>();
  if (map == nullptr || node->inputs.size() != 2) return nullptr;
  if (node->dtype != DType::kFloat32 && node->dtype != DType::kFloat64) return nullptr;
  const bool log = map->expr->op == ExprOp::kSub;
  if (!log && map->expr->op != ExprOp::kDiv) return nullptr;
  const Expr formula = MapFormula(node);
  const Expr total = log ? OperandOf(ExprOp::kLog, formula->operands[1]) : formula->operands[1];
  Value sum = total.empty() ? nullptr : ReductionOf(total, ir::Combine::kSum);
  if (sum == nullptr || !Fills(sum->inputs[0], node->shape)) return nullptr;
  const Expr exponent = OperandOf(ExprOp::kExp, ir::Read(sum->inputs[0]));
  Value shifted = exponent.empty() ? nullptr : TensorOf(exponent);
  if (shifted == nullptr || TensorOf(formula->operands[0]) != (log ? shifted : sum->inputs[0])) {
    return nullptr;
  }
  const Expr difference = MapFormula(shifted);
  if (difference.empty() || difference->op != ExprOp::kSub) return nullptr;
  Value x = TensorOf(difference->operands[0]);
  Value largest = ReductionOf(difference->operands[1], ir::Combine::kMax);
  if (x == nullptr || largest == nullptr || !Fills(x, node->shape)) return nullptr;
  if (Origin(largest->inputs[0]) != x || AxesOf(largest) != AxesOf(sum)) return nullptr;
  return builder.Softmax(builder.Cast(x, node->dtype), AxesOf(sum), log);
}

}  // namespace

void RecognizeNorms(ir::Graph& graph) {
  ir::Rewrite(graph, [](ir::Builder& builder, Value node) {
    Value norm = RecognizeNorm(builder, node);
    return norm != nullptr ? norm : RecognizeSoftmax(builder, node);
  });
}

}  // namespace onnxcl::passes
