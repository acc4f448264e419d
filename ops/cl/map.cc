#include "ops/cl/map.h"

#include <algorithm>

#include "ops/codegen/c_text.h"

namespace onnxcl::ops {

namespace {

// The axis that is contiguous in a large operand, if the output's `inner` axes are not.
Axes TransposedAxis(const Formula& formula, const Operand& output, const Axes& inner) {
  for (const ir::ExprNode* part : ir::PostOrder(formula.expr)) {
    if (part->op != ir::ExprOp::kRead || inner.empty()) continue;
    const Operand source = planner::Broadcasted(formula.inputs[part->index], output.shape);
    if (source.strides[inner.back()].hint() < 8) continue;
    for (int axis = 0; axis < source.rank(); ++axis) {
      const Dim extent = source.shape[axis];
      if (Same(source.strides[axis], 1) && (!extent.is_constant() || extent.hint() >= 8))
        return {axis};
    }
  }
  return {};
}

// Work on constants runs once, so it should share programs rather than be quick.
bool IsRare(const Context& context, const Operand& output) {
  return output.is_constant && !context.target.is_cpu();
}

// As one axis that reaches every element from the first.
Operand Flat(Operand operand) {
  operand.shape = {Product(operand.shape)};
  operand.strides = {1};
  return operand;
}

// A conversion of `from`, grown with zeros to the output's shape, through pack.cl if that suits.
bool TryRarePack(const Context& context, const Operand& from, const Operand& output,
                 const char* variant) {
  constexpr int kRank = 6;
  Axes axes = planner::AxisRange(0, output.rank());
  std::erase_if(axes, [&](int axis) { return Same(output.shape[axis], 1); });
  if (!IsRare(context, output) || axes.empty() || axes.size() > kRank ||
      !planner::IsRowMajor(output) || !IsStatic(from.shape) || Product(from.shape).hint() < 2) {
    return false;
  }
  Kernel kernel = context.NewKernel("pack");
  axes.insert(axes.begin(), kRank - axes.size(), -1);
  for (int i = 0; i < kRank; ++i) {
    const std::string digit = std::to_string(i);
    kernel.Divisor("extent" + digit, axes[i] < 0 ? 1 : output.shape[axes[i]]);
    kernel.Int("filled" + digit, axes[i] < 0 ? 1 : from.shape[axes[i]]);
    kernel.Int("stride" + digit, axes[i] < 0 ? 0 : from.strides[axes[i]]);
  }
  const Operand source = Flat(from);
  const Operand target = Flat(output);
  kernel.DefineType("T", ComputeType(from.dtype));
  kernel.Load("load", Formula::Of(source), {source.shape, {{0}}});
  kernel.Store("store", {ir::Result(ComputeType(from.dtype))}, target, {target.shape, {{0}}});
  context.LaunchItems(kernel, {variant, {{"width", 1}}}, target.shape[0]);
  return true;
}

// Whether a formula that is contiguous along `across` is a plain copy made of whole squares.
bool SuitsTranspose(const Formula& formula, const Operand& output, int across, Dim length,
                    int width) {
  return formula.expr->op == ir::ExprOp::kRead && HasVectorAccess(output.dtype) &&
         formula.inputs[formula.expr->index].dtype == output.dtype &&
         output.dtype != DType::kBool && (width == 4 || width == 8) && length.IsMultipleOf(width) &&
         output.shape[across].IsMultipleOf(width);
}

// `groups` are the other axes, the source's contiguous one, and the output's.
void EmitTranspose(const Context& context, const Formula& formula, const Operand& output,
                   const std::vector<Axes>& groups, int width, const char* variant) {
  const auto extent = [&](int group) {
    return Product(planner::Pick(output.shape, groups[group]));
  };
  const Dim patch_rows = CeilDiv(extent(1), int64_t{4} * width);
  const Dim patch_columns = CeilDiv(extent(2), int64_t{8} * width);
  Kernel kernel = context.NewKernel("transpose");
  kernel.DefineType("T", formula.expr.dtype(), width);
  kernel.Define("WIDTH", width);
  kernel.Int("rows", extent(1));
  kernel.Int("columns", extent(2));
  kernel.Divisor("patch_rows", patch_rows);
  kernel.Divisor("patch_columns", patch_columns);
  kernel.Load("load", formula, {output.shape, {groups[0], groups[2], groups[1]}, width});
  kernel.Store("store", {ir::Result(formula.expr.dtype())}, output, {output.shape, groups, width});
  context.LaunchItems(kernel, {variant, {{"square", width}}},
                      extent(0) * patch_rows * patch_columns * 32);
}

}  // namespace

void EmitMap(const Context& context, const Formula& formula, const Operand& output,
             const char* variant) {
  if (formula.expr->op == ir::ExprOp::kRead &&
      TryRarePack(context, planner::Broadcasted(formula.inputs[formula.expr->index], output.shape),
                  output, variant)) {
    return;
  }
  Axes outer = planner::MemoryOrder(output);
  const Axes inner = InnermostRun(formula, &output, output.shape, outer);
  const Dim length = Product(planner::Pick(output.shape, inner));
  const bool is_rare = IsRare(context, output);
  const int width = is_rare ? 1 : context.VectorWidth(length, Bits(output.dtype));
  const Axes across =
      is_rare || context.target.is_cpu() ? Axes() : TransposedAxis(formula, output, inner);
  std::erase_if(outer, [&](int axis) {
    return std::ranges::count(inner, axis) + std::ranges::count(across, axis) > 0;
  });
  if (!across.empty() && SuitsTranspose(formula, output, across[0], length, width)) {
    return EmitTranspose(context, formula, output, {outer, across, inner}, width, variant);
  }
  Dim items = Product(planner::Pick(output.shape, outer));
  Access access{output.shape, {outer, inner}, width, length.IsMultipleOf(width)};

  Kernel kernel = context.NewKernel("map");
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
  context.LaunchItems(kernel, {variant, {{"width", width}}}, items * row_vectors);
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
  Operand packed = context.plan.Temporary(dtype, shape, IsStatic(shape) && from.is_constant);
  if (!TryRarePack(context, source, packed, "pack")) EmitMap(context, formula, packed, "pack");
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
