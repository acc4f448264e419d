#include "ops/cl/gemm/epilogue.h"

#include <cmath>
#include <limits>

#include "ops/codegen/index_space.h"

namespace onnxcl::ops {
namespace {

using ir::Expr;
using ir::ExprOp;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// An operand of the output's shape as [rows, columns], if its columns are in aligned vectors.
std::optional<Operand> AsMatrix(const Gemm& gemm, const Operand& operand, int width) {
  const Shape& shape = gemm.output.shape;
  Operand matrix = planner::Broadcasted(operand, shape);
  const IndexSpace space({}, &matrix, shape);
  const std::vector<Run> rows = space.Merge(gemm.row_axes);
  const std::vector<Run> columns = space.Merge(gemm.column_axes);
  if (rows.size() != 1 || columns.size() != 1) return std::nullopt;
  matrix.shape = {gemm.rows(), gemm.columns()};
  matrix.strides = {matrix.strides[rows[0].inner()], matrix.strides[columns[0].inner()]};
  return planner::IsAlignedAlong(matrix, 1, width) ? std::optional(matrix) : std::nullopt;
}

// If `x` is `op` of something and a number, leaves the something in `x`.
double TakeBound(Expr& x, ExprOp op, double otherwise) {
  const double bound = x->op == op ? ir::ConstantValue(x->operands[1]).value_or(NAN) : NAN;
  if (std::isnan(bound)) return otherwise;
  x = Expr(x->operands[0]);
  return bound;
}

// Likewise for the sum of something and an operand that is like `absent`.
Operand TakeTerm(Expr& x, const Gemm& gemm, const Operand& absent, int width) {
  for (int side = 0; x->op == ExprOp::kAdd && side < 2; ++side) {
    const Expr term = x->operands[side];
    if (term->op != ExprOp::kRead) continue;
    const std::optional<Operand> matrix = AsMatrix(gemm, gemm.epilogue.inputs[term->index], width);
    if (!matrix || matrix->dtype != absent.dtype ||
        Same(matrix->strides[0], 0) != Same(absent.strides[0], 0)) {
      continue;
    }
    x = Expr(x->operands[1 - side]);
    return *matrix;
  }
  return absent;
}

Expr AsArgument(double value) {
  ir::ExprNode node = *ir::FloatConstant(DType::kFloat32, value).get();
  node.from_model = true;
  return Expr(std::move(node));
}

}  // namespace

void AddEpilogue(Kernel& kernel, const Gemm& gemm, int width) {
  const Access access{gemm.output.shape,
                      {gemm.batch_axes, gemm.row_axes, gemm.column_axes},
                      width,
                      gemm.columns().IsMultipleOf(width)};
  kernel.ForEnding([&] {
    kernel.Store("store", gemm.epilogue, gemm.output, access);
    kernel.Define("HAS_BIAS_RESIDUAL_CLAMP", 0);
  });
  if (!gemm.b_zero.expr.empty()) kernel.Load("load_b_zero", gemm.b_zero, access);
  kernel.Define("HAS_B_ZERO", gemm.b_zero.expr.empty() ? 0 : 1);
  kernel.Define("GROUPED", gemm.grouped ? 1 : 0);
}

bool AddBiasResidualClamp(Kernel& kernel, const Gemm& gemm, int width) {
  if (gemm.sum_type() != DType::kFloat32 || !Same(gemm.batches(), 1) ||
      !gemm.columns().IsMultipleOf(width)) {
    return false;
  }
  const std::optional<Operand> output = AsMatrix(gemm, gemm.output, width);
  if (!output) return false;
  const Shape& shape = output->shape;
  Expr rest = gemm.epilogue.expr;
  const double high = TakeBound(rest, ExprOp::kMin, kInfinity);
  const double low = TakeBound(rest, ExprOp::kMax, -kInfinity);
  const Operand residual = TakeTerm(
      rest, gemm, {.dtype = output->dtype, .shape = shape, .strides = output->strides}, width);
  const Operand bias = TakeTerm(rest, gemm, {.shape = shape, .strides = {0, 1}}, width);
  if (rest->op != ExprOp::kResult || ComputeType(output->dtype) != DType::kFloat32) return false;

  const Access access{shape, {{0}, {1}}, width};
  kernel.ForEnding([&] {
    kernel.Int("has_bias", bias.storage >= 0 ? 1 : 0);
    kernel.Int("has_residual", residual.storage >= 0 ? 1 : 0);
    kernel.Load("load_bias", Formula::Of(bias), access);
    kernel.Load("load_residual", Formula::Of(residual), access);
    kernel.Store("store",
                 {ir::Clamp(ir::Result(DType::kFloat32), AsArgument(low), AsArgument(high))},
                 *output, access);
    kernel.Define("HAS_BIAS_RESIDUAL_CLAMP", 1);
  });
  kernel.Define("HAS_B_ZERO", 0);
  kernel.Define("GROUPED", 0);
  return true;
}

}  // namespace onnxcl::ops
