// Recognises layer and RMS normalisation written out as means, squares and roots.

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

const std::vector<int>& AxesOf(Value sum) { return sum->As<ir::ReduceOp>()->axes; }

// `v` in sqrt(v), or empty.
Expr UnderRoot(const Expr& formula) {
  const Expr x = Opened(formula);
  return x->op == ExprOp::kSqrt ? x->operands[0] : Expr();
}

// `v` in 1 / sqrt(v) or pow(v, -0.5), or empty.
Expr UnderInverseRoot(const Expr& formula) {
  const Expr x = Opened(formula);
  if (x->op == ExprOp::kPow && ir::ConstantValue(x->operands[1]) == -0.5) return x->operands[0];
  if (x->op != ExprOp::kDiv || ir::ConstantValue(x->operands[0]) != 1) return {};
  return UnderRoot(x->operands[1]);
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
  if (formula->op == ExprOp::kDiv) return MakeNorm(builder, node, a, UnderRoot(b));
  if (Value norm = MakeNorm(builder, node, a, UnderInverseRoot(b))) return norm;
  return MakeNorm(builder, node, b, UnderInverseRoot(a));
}

}  // namespace

void RecognizeNorms(ir::Graph& graph) { ir::Rewrite(graph, RecognizeNorm); }

}  // namespace onnxcl::passes
