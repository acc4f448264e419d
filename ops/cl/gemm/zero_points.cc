// Zero points. Kernels sum raw products, which are then corrected:
//   sum (a - za)(b - zb) = sum a b - zb * sum a - za * (sum b - zb * depth)

#include "ops/cl/gemm/zero_points.h"

#include <algorithm>
#include <utility>

#include "ops/cl/elementwise/map.h"
#include "ops/cl/rows/rows.h"

namespace onnxcl::ops {
namespace {

using ir::Expr;
constexpr DType kSum = DType::kInt32;

// Each column's sum of b, as it broadcasts over the product's output.
Operand ColumnSums(const EmitContext& context, const Gemm& gemm) {
  Operand b = gemm.b;
  for (int axis = 0; axis < gemm.batch_rank; ++axis) {
    if (Same(b.strides[axis], 0)) b.shape[axis] = 1;
  }
  RowSource source{Formula::Of(b), b.shape,
                   planner::AxisRange(gemm.batch_rank, b.rank() - gemm.batch_rank - 1)};
  source.formula.expr = ir::Cast(source.formula.expr, kSum);
  Shape shape = b.shape;
  for (const int axis : source.axes) shape[axis] = 1;
  const Operand sums = context.plan.Temporary(kSum, shape, b.is_constant);
  EmitReduction(context, source, ir::Combine::kSum, {ir::Result(kSum)}, sums);

  Shape spread(gemm.output.rank(), 1);
  for (size_t i = 0; i < gemm.batch_axes.size(); ++i) spread[gemm.batch_axes[i]] = shape[i];
  spread[gemm.column_axes[0]] = gemm.output.shape[gemm.column_axes[0]];
  return planner::Reshaped(sums, spread).value();
}

// Each row's sum of a, as the product with one column of ones.
Expr RowSums(const EmitContext& context, const Gemm& gemm, Formula& reader) {
  const int column_axis = gemm.column_axes[0];
  Gemm ones = gemm;
  ones.b.shape.back() = 1;
  Shape one_batch = ones.b.shape;
  std::fill_n(one_batch.begin(), gemm.batch_rank, 1);
  ones.b = planner::Broadcasted(
      Materialize(context, {ir::IntConstant(gemm.b.dtype, 1)}, gemm.b.dtype, one_batch),
      ones.b.shape);
  Shape shape = gemm.output.shape;
  shape[column_axis] = gemm.grouped ? gemm.batches() : 1;
  ones.output = context.plan.Temporary(kSum, shape);
  ones.epilogue = {ir::Result(kSum)};
  EmitGemm(context, ones);
  if (!gemm.grouped) return reader.Read(ones.output);
  std::vector<Expr> at = ir::Coordinates(ones.output.rank());
  at[column_axis] = at[column_axis] / ir::Size(gemm.columns());
  return reader.Fetch(ones.output, std::move(at));
}

}  // namespace

Formula ZeroPoint(ir::Value value, const Operand& operand) {
  while (value->is_view() && !value->Is<ir::ReinterpretOp>()) value = value->inputs[0];
  if (const auto* constant = value->As<ir::ConstantOp>()) {
    if (std::ranges::all_of(constant->tensor.ToInts(), [](int64_t x) { return x == 0; })) return {};
  }
  Formula formula = Formula::Of(operand);
  formula.expr = ir::Cast(formula.expr, kSum);
  return formula;
}

void SumRowsApart(const EmitContext& context, Gemm& gemm) {
  if (gemm.b_zero.expr.empty()) return;
  const Expr zero = gemm.epilogue.Include(std::exchange(gemm.b_zero, {}));
  const Expr row_sums = RowSums(context, gemm, gemm.epilogue);
  gemm.epilogue.ReplaceResult(ir::Result(kSum) - zero * row_sums);
}

void EmitIntegerGemm(const EmitContext& context, Gemm gemm, const Formula& a_zero,
                     const Formula& b_zero) {
  Formula& epilogue = gemm.epilogue;
  if (!a_zero.expr.empty()) {
    Expr columns = epilogue.Read(ColumnSums(context, gemm));
    if (!b_zero.expr.empty()) {
      columns = columns - epilogue.Include(b_zero) * ir::Size(gemm.channels() * gemm.taps());
    }
    epilogue.ReplaceResult(ir::Result(kSum) - epilogue.Include(a_zero) * columns);
  }
  gemm.b_zero = b_zero;
  // Kernels would add that value where they round the channels up, too.
  if (gemm.padding) SumRowsApart(context, gemm);
  EmitGemm(context, std::move(gemm));
}

}  // namespace onnxcl::ops
