#include "ops/cl/elementwise/copies.h"

#include "ops/codegen/c_text.h"

namespace onnxcl::ops {
namespace {

// As one axis that reaches every element from the first.
Operand Flat(Operand operand) {
  operand.shape = {Product(operand.shape)};
  operand.strides = {1};
  return operand;
}

}  // namespace

bool RunsOnce(const EmitContext& context, const Operand& output) {
  return output.is_constant && context.policy().shares_packing_programs;
}

bool TryPackOnce(const EmitContext& context, const Operand& from, const Operand& output,
                 const char* variant) {
  constexpr int kRank = 6;
  Axes axes = planner::AxisRange(0, output.rank());
  std::erase_if(axes, [&](int axis) { return Same(output.shape[axis], 1); });
  if (!RunsOnce(context, output) || axes.empty() || axes.size() > kRank ||
      !planner::IsRowMajor(output) || !IsStatic(from.shape) || Product(from.shape).hint() < 2) {
    return false;
  }
  Kernel kernel = context.NewKernel("elementwise/pack");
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

bool TryTranspose(const EmitContext& context, const Operand& from, const Operand& output,
                  const std::vector<Axes>& groups, int width, const char* variant) {
  const auto extent = [&](int group) {
    return Product(planner::Pick(output.shape, groups[group]));
  };
  if (from.dtype != output.dtype || !HasVectorAccess(from.dtype) || from.dtype == DType::kBool ||
      (width != 4 && width != 8) || !extent(1).IsMultipleOf(width) ||
      !extent(2).IsMultipleOf(width)) {
    return false;
  }
  const Formula formula = Formula::Of(from);
  const Dim patch_rows = CeilDiv(extent(1), int64_t{4} * width);
  const Dim patch_columns = CeilDiv(extent(2), int64_t{8} * width);
  Kernel kernel = context.NewKernel("elementwise/transpose");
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
  return true;
}

}  // namespace onnxcl::ops
