// Zero points. Kernels sum raw products, and the epilogue corrects them:
//   sum (a - za)(b - zb) = sum a b - za * sum b - zb * sum (a - za)

#include <algorithm>

#include "ops/cl/map.h"
#include "ops/cl/product.h"
#include "ops/cl/rows.h"

namespace onnxcl::ops {
namespace {

using ir::Expr;
constexpr DType kSum = DType::kInt32;

// Each column's sum of b, as it broadcasts over the product's output.
Operand ColumnSums(const Context& context, const MatrixProduct& product) {
  Operand b = product.b;
  for (int axis = 0; axis < product.batch_rank; ++axis) {
    if (Same(b.strides[axis], 0)) b.shape[axis] = 1;
  }
  RowSource source{Formula::Of(b), b.shape,
                   planner::AxisRange(product.batch_rank, b.rank() - product.batch_rank - 1)};
  source.formula.expr = ir::Cast(source.formula.expr, kSum);
  Shape shape = b.shape;
  for (const int axis : source.axes) shape[axis] = 1;
  const Operand sums = context.plan.Temporary(kSum, shape, b.is_constant);
  EmitReduction(context, source, ir::Combine::kSum, {ir::Result(kSum)}, sums);

  Shape spread(product.output.rank(), 1);
  for (size_t i = 0; i < product.batch_axes.size(); ++i) spread[product.batch_axes[i]] = shape[i];
  spread[product.column_axes[0]] = product.output.shape[product.column_axes[0]];
  return planner::Reshaped(sums, spread).value();
}

// Each row's sum of (a - a_zero), as the product with one column of ones.
Expr RowSums(const Context& context, const MatrixProduct& product, const Formula& a_zero,
             Formula& reader) {
  const int column_axis = product.column_axes[0];
  MatrixProduct ones = product;
  ones.b.shape.back() = 1;
  Shape one_batch = ones.b.shape;
  std::fill_n(one_batch.begin(), product.batch_rank, 1);
  ones.b = planner::Broadcasted(
      Materialize(context, {ir::IntConstant(product.b.dtype, 1)}, product.b.dtype, one_batch),
      ones.b.shape);
  Shape shape = product.output.shape;
  shape[column_axis] = product.grouped ? product.batches() : 1;
  ones.output = context.plan.Temporary(kSum, shape);
  ones.epilogue = {ir::Result(kSum)};
  if (!a_zero.expr.empty()) {
    const Expr depth = ir::Size(product.channels() * product.taps());
    ones.epilogue.expr = ir::Result(kSum) - ones.epilogue.Include(a_zero) * depth;
  }
  EmitProduct(context, ones);
  if (!product.grouped) return reader.Read(ones.output);
  std::vector<Expr> at = ir::Coordinates(ones.output.rank());
  at[column_axis] = at[column_axis] / ir::Size(product.columns());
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

void EmitIntegerProduct(const Context& context, MatrixProduct product, const Formula& a_zero,
                        const Formula& b_zero) {
  Formula epilogue = product.epilogue;
  Expr sum = ir::Result(kSum);
  if (!a_zero.expr.empty()) {
    const Expr zero = epilogue.Include(a_zero);
    sum = sum - zero * epilogue.Read(ColumnSums(context, product));
  }
  if (!b_zero.expr.empty()) {
    const Expr zero = epilogue.Include(b_zero);
    sum = sum - zero * RowSums(context, product, a_zero, epilogue);
  }
  epilogue.ReplaceResult(sum);
  product.epilogue = std::move(epilogue);
  EmitProduct(context, std::move(product));
}

}  // namespace onnxcl::ops
