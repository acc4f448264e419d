#include "ops/cl/map.h"

#include <algorithm>

namespace onnxcl::ops {

void EmitMap(const Context& context, const Formula& formula, const Operand& output,
             const char* variant) {
  Axes outer = planner::MemoryOrder(output);
  const Axes inner = InnermostRun(formula, &output, output.shape, outer);
  std::erase_if(outer, [&](int axis) { return std::ranges::count(inner, axis) > 0; });
  const Dim length = Product(planner::Pick(output.shape, inner));
  const Dim rows = Product(planner::Pick(output.shape, outer));
  // Work on constants runs once, so it should share programs rather than be quick.
  const bool is_rare = output.is_constant && !context.target.is_cpu();
  const int width = is_rare ? 1 : context.VectorWidth(length, Bits(output.dtype));

  Kernel kernel = context.NewKernel("map");
  kernel.Define("WIDTH", width);
  kernel.Define("ONE_ROW", Same(rows, 1) ? 1 : 0);
  kernel.Int("length", length);
  if (!Same(rows, 1)) kernel.Divisor("row_vectors", CeilDiv(length, width));
  kernel.Store("store", formula, output,
               {output.shape, {outer, inner}, width, length.IsMultipleOf(width)});
  context.LaunchItems(kernel, {variant, {{"width", width}}}, rows * CeilDiv(length, width));
}

Operand Materialize(const Context& context, const Formula& formula, DType dtype, const Shape& shape,
                    const char* variant) {
  const bool is_constant =
      IsStatic(shape) && std::ranges::all_of(formula.inputs, &Operand::is_constant);
  Operand result = context.plan.Temporary(dtype, shape, is_constant);
  EmitMap(context, formula, result, variant);
  return result;
}

Operand Pack(const Context& context, const Operand& from, DType dtype, Shape shape,
             int batch_rank) {
  const Shape full = shape;
  Operand source = from;
  ir::Expr inside;
  for (int axis = 0; axis < from.rank(); ++axis) {
    if (axis < batch_rank && Same(from.strides[axis], 0)) source.shape[axis] = shape[axis] = 1;
    if (Same(source.shape[axis], shape[axis])) continue;
    const ir::Expr exists = ir::Coordinate(axis) < ir::Size(source.shape[axis]);
    inside = inside.empty() ? exists : inside & exists;
  }
  Formula formula;
  formula.expr = inside.empty()
                     ? formula.Read(source)
                     : ir::Select(inside, formula.Fetch(source, ir::Coordinates(from.rank())), 0);
  Operand packed = Materialize(context, formula, dtype, shape);
  for (int axis = 0; axis < batch_rank; ++axis) {
    if (Same(shape[axis], 1)) packed.strides[axis] = 0;
  }
  packed.shape = full;
  return packed;
}

Operand InChunks(const Context& context, const Operand& operand, int padded_axis, int batch_rank,
                 bool must_pack) {
  const int per_chunk = 128 / Bits(operand.dtype);
  Shape shape = operand.shape;
  for (const int axis : {padded_axis, operand.rank() - 1})
    shape[axis] = RoundUp(shape[axis], per_chunk);
  if (!must_pack && SameShape(shape, operand.shape) &&
      planner::IsAlignedAlong(operand, operand.rank() - 1, per_chunk)) {
    return operand;
  }
  return Pack(context, operand, operand.dtype, shape, batch_rank);
}

}  // namespace onnxcl::ops
