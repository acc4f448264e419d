#include "ops/cl/elementwise/map.h"

#include <algorithm>

#include "ops/cl/elementwise/copies.h"

namespace onnxcl::ops {

namespace {

// Fewer would be mostly a ragged end.
constexpr int64_t kFewestVectors = 4;

// The axis that is contiguous in a large operand, if the output's `inner` axes are not.
Axes TransposedAxis(const Formula& formula, const Operand& output, const Axes& inner) {
  for (const ir::ExprNode* part : ir::PostOrder(formula.expr)) {
    if (part->op != ir::ExprOp::kRead || inner.empty()) continue;
    const Operand source = planner::Broadcasted(formula.inputs[part->index], output.shape);
    if (source.strides[inner.back()].nominal() < 8) continue;
    for (int axis = 0; axis < source.rank(); ++axis) {
      const Dim extent = source.shape[axis];
      if (Same(source.strides[axis], 1) && (!extent.is_constant() || extent.hint() >= 8))
        return {axis};
    }
  }
  return {};
}

// The output's axes in the order of the work. Where lanes are all the parallelism that there is, a
// short last axis, such as an image's channels, changes places with a long one before it.
Axes WalkOrder(const EmitContext& context, const Formula& formula, const Operand& output) {
  Axes order = planner::MemoryOrder(output);
  if (context.policy().coalesces_loads || RunsOnce(context, output)) return order;
  const Axes inner = InnermostRun(formula, &output, output.shape, order);
  const Dim length = Product(planner::Pick(output.shape, inner));
  if (inner.size() == order.size() || context.VectorWidth(length, Bits(output.dtype)) > 1)
    return order;
  const auto before = order.end() - std::ssize(inner) - 1;
  if (output.shape[*before].nominal() >= kFewestVectors * context.policy().most_lanes) {
    std::rotate(before, before + 1, order.end());
  }
  return order;
}

}  // namespace

void EmitMap(const EmitContext& context, const Formula& formula, const Operand& output,
             const char* variant, Span<SideResult> side_results) {
  std::optional<Operand> copied;
  if (formula.expr->op == ir::ExprOp::kRead && side_results.empty()) {
    copied = planner::Broadcasted(formula.inputs[formula.expr->index], output.shape);
    if (TryPackOnce(context, *copied, output, variant)) return;
  }
  Axes outer = WalkOrder(context, formula, output);
  const Axes inner = InnermostRun(formula, &output, output.shape, outer);
  const Dim length = Product(planner::Pick(output.shape, inner));
  const bool runs_once = RunsOnce(context, output);
  const int width = runs_once ? 1
                              : context.VectorWidth(
                                    length, context.LaneBits(output.dtype, Product(output.shape)));
  const Axes across = runs_once || !context.policy().coalesces_loads
                          ? Axes()
                          : TransposedAxis(formula, output, inner);
  std::erase_if(outer, [&](int axis) {
    return std::ranges::count(inner, axis) + std::ranges::count(across, axis) > 0;
  });
  if (copied && !across.empty() &&
      TryTranspose(context, *copied, output, {outer, across, inner}, width, variant)) {
    return;
  }
  Dim items = Product(planner::Pick(output.shape, outer));
  Access access{output.shape, {outer, inner}, width, length.IsMultipleOf(width)};
  // Other nodes come here only to lay out their operands.
  access.in_half =
      context.node != nullptr && context.node->Is<ir::MapOp>() && context.Numerics().is_half();

  Kernel kernel = context.NewKernel("elementwise/map");
  const bool is_one_row = Same(items, 1) && across.empty();
  kernel.Define("WIDTH", width);
  kernel.Define("ONE_ROW", is_one_row ? 1 : 0);
  kernel.Define("TRANSPOSES", across.empty() ? 0 : 1);
  kernel.Int("length", length);
  const Dim row_vectors = CeilDiv(length, across.empty() ? width : 2 * width);
  if (!is_one_row) kernel.Divisor("row_vectors", row_vectors);
  if (!across.empty()) {
    kernel.Divisor("across_count", output.shape[across[0]]);
    items *= 2 * output.shape[across[0]];
    access.groups = {outer, across, inner};
  }
  kernel.Store("store", formula, output, access);
  kernel.Define("SIDE_RESULTS", std::ssize(side_results));
  for (size_t i = 0; i < side_results.size(); ++i) {
    kernel.Store("store_side" + std::to_string(i), side_results[i].formula, side_results[i].output,
                 {{}, {{}}});
  }
  context.LaunchItems(kernel, {variant, {{"width", width}}}, items * row_vectors);
}

Operand Materialize(const EmitContext& context, const Formula& formula, DType dtype,
                    const Shape& shape, const char* variant) {
  const bool is_constant =
      IsStatic(shape) && std::ranges::all_of(formula.inputs, &Operand::is_constant);
  Operand result = context.plan.Temporary(dtype, shape, is_constant);
  EmitMap(context, formula, result, variant);
  return result;
}

Operand Pack(const EmitContext& context, const Operand& from, DType dtype, Shape shape,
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
  Operand packed = context.plan.Temporary(dtype, shape, IsStatic(shape) && from.is_constant);
  if (!TryPackOnce(context, source, packed, "pack")) EmitMap(context, formula, packed, "pack");
  for (int axis = 0; axis < batch_rank; ++axis) {
    if (Same(shape[axis], 1)) packed.strides[axis] = 0;
  }
  packed.shape = full;
  return packed;
}

Operand InChunks(const EmitContext& context, const Operand& operand, int padded_axis,
                 int batch_rank, bool must_pack, int chunk_bits) {
  const int per_chunk = chunk_bits / Bits(operand.dtype);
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
