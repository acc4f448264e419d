#include "ops/cl/gemm/register_blocks.h"

#include <algorithm>
#include <bit>

#include "ops/cl/elementwise/map.h"
#include "ops/cl/targets/features.h"
#include "ops/codegen/c_text.h"

namespace onnxcl::ops {
namespace {

using planner::AxisRange;
using planner::IsAlignedAlong;

// The widest OpenCL vector that divides a block's side.
int WidthOf(int side) { return std::min(side & -side, 16); }

bool IsContiguous(const Operand& operand, int axis) {
  return Same(operand.strides[axis], 1) || Same(operand.shape[axis], 1);
}

// b with each batch axis that it is broadcast along cut to 1.
Operand DistinctRight(const Gemm& gemm) {
  Operand b = gemm.b;
  for (int axis = 0; axis < gemm.batch_rank; ++axis) {
    if (Same(b.strides[axis], 0)) b.shape[axis] = 1;
  }
  return b;
}

// The last panel repeats the last column.
Operand Panels(const EmitContext& context, const Gemm& gemm, int n0) {
  const Operand b = DistinctRight(gemm);
  const int batch_rank = gemm.batch_rank;
  const Dim panel_count = CeilDiv(gemm.columns(), n0);
  Shape shape = b.shape;
  shape.back() = n0;
  shape.insert(shape.begin() + batch_rank, panel_count);
  Formula formula;
  if (gemm.columns().IsMultipleOf(n0)) {
    Axes order = AxisRange(0, b.rank() + 1);
    std::rotate(order.begin() + batch_rank, order.end() - 2, order.end() - 1);
    formula =
        Formula::Of(planner::Transposed(planner::SplitAxis(b, b.rank() - 1, panel_count), order));
  } else {
    std::vector<ir::Expr> at = ir::Coordinates(b.rank() + 1);
    at.back() = at[batch_rank] * n0 + at.back();
    at.erase(at.begin() + batch_rank);
    formula.expr = formula.Fetch(b, std::move(at));
  }
  const Operand panels = Materialize(context, formula, b.dtype, shape);
  std::copy_n(gemm.b.shape.begin(), batch_rank, shape.begin());
  return planner::Broadcasted(panels, shape);
}

Dim ImagePitch(const EmitContext& context, const Gemm& gemm) {
  return RoundUp(gemm.channels(),
                 4 * std::max<int64_t>(context.target.limits.image_pitch_alignment, 1));
}

Dim ImageHeight(const Gemm& gemm) {
  Shape shape = DistinctRight(gemm).shape;
  shape.erase(shape.end() - 2);
  return Product(shape);
}

Operand ColumnsFirst(const Gemm& gemm) {
  Axes order = AxisRange(0, gemm.b.rank());
  std::rotate(order.begin() + gemm.batch_rank, order.end() - 1, order.end());
  return planner::Transposed(gemm.b, order);
}

Operand Runs(const EmitContext& context, const Gemm& gemm, Dim pitch) {
  const Operand b = ColumnsFirst(gemm);
  Shape shape = b.shape;
  shape.back() = pitch;
  return Pack(context, b, b.dtype, shape, gemm.batch_rank);
}

void AddRightAlongChannels(const EmitContext& context, Kernel& kernel, const Gemm& gemm,
                           Blocks blocks, RightLayout layout) {
  const int width = WidthOf(blocks.k0);
  const Dim pitch =
      layout == RightLayout::kImage ? ImagePitch(context, gemm) : RoundUp(gemm.channels(), width);
  const Operand b =
      layout == RightLayout::kInPlace ? ColumnsFirst(gemm) : Runs(context, gemm, pitch);
  AddRightOperand(kernel, b, gemm.batch_rank);
  kernel.Define("B_ALONG", "ALONG_CHANNELS");
  kernel.Define("B_STORED_V", StorageType(b.dtype, width));
  kernel.Define("B_ALIGNED", IsAlignedAlong(b, b.rank() - 1, width) ? 1 : 0);
  kernel.Define("B_RAGGED", gemm.columns().IsMultipleOf(blocks.n0) ? 0 : 1);
  kernel.Int("b_pitch", b.strides[gemm.batch_rank]);
  kernel.Int("b_tap", pitch);
  if (layout == RightLayout::kImage) {
    kernel.Image("b_image", b, pitch.hint() / 4, ImageHeight(gemm).hint());
  }
}

void AddRightAlongColumns(const EmitContext& context, Kernel& kernel, const Gemm& gemm,
                          Blocks blocks, bool in_place) {
  const int width = WidthOf(blocks.n0);
  const Operand b = in_place ? gemm.b : Panels(context, gemm, blocks.n0);
  AddRightOperand(kernel, b, gemm.batch_rank);
  kernel.Define("B_ALONG", "ALONG_COLUMNS");
  kernel.Define("B_STORED_V", StorageType(b.dtype, width));
  kernel.Define("B_ALIGNED", IsAlignedAlong(b, b.rank() - 1, width) ? 1 : 0);
  kernel.Define("B_RAGGED", in_place && !gemm.columns().IsMultipleOf(blocks.n0) ? 1 : 0);
  kernel.Define("B_STEP", in_place ? "b_step" : "N0");
  if (in_place) kernel.Int("b_step", b.strides[b.rank() - 2]);
  kernel.Int("b_pitch", in_place ? blocks.n0 : b.strides[gemm.batch_rank]);
  kernel.Int("b_tap", gemm.channels() * blocks.n0);
}

// Whether a dense `a` is stored transposed, so that one vector holds a channel of m0 rows.
bool LeftRunsAlongRows(const Gemm& gemm, const Operand& a, int m0) {
  Dim stride = 1;
  for (int axis = a.rank() - 2; axis >= gemm.batch_rank; --axis) {
    if (!Same(a.shape[axis], 1) && !Same(a.strides[axis], stride)) return false;
    stride *= a.shape[axis];
  }
  return IsOneOf(m0, {2, 4, 8});
}

}  // namespace

Support SupportOf(const EmitContext& context, const std::string& feature) {
  if (!Advertises(context.options.device, feature)) return Support::kSoftware;
  if (!context.Works(feature)) return Support::kBroken;
  const char* needed = FeatureNamed(feature).needs;
  return needed == nullptr || context.Works(needed) ? Support::kHardware : Support::kSoftware;
}

bool TargetHas(const EmitContext& context, const std::string& feature) {
  return Advertises(context.target.limits, feature) &&
         SupportOf(context, feature) != Support::kBroken;
}

bool IsOneOf(int value, std::initializer_list<int> allowed) {
  return std::ranges::count(allowed, value) > 0;
}

bool IsBlockSide(int side) { return IsOneOf(side, {1, 2, 3, 4, 8, 16}); }

bool IsQuantized(const Gemm& gemm) { return IsInteger(gemm.a.dtype) && Bits(gemm.a.dtype) == 8; }

bool IsSingleOrHalf(const Gemm& gemm) { return gemm.sum_type() == DType::kFloat32; }

bool LeftIsTransposed(const Gemm& gemm) {
  return !gemm.window && !Same(gemm.a.strides.back(), 1) && !Same(gemm.channels(), 1);
}

bool RightRunsAlongChannels(const Gemm& gemm) {
  const Operand& b = gemm.b;
  return IsContiguous(b, b.rank() - 2) &&
         (!IsContiguous(b, b.rank() - 1) || Same(gemm.columns(), 1));
}

bool AllowsRightInPlace(const Gemm& gemm) {
  const Operand& b = gemm.b;
  return !gemm.window && (IsContiguous(b, b.rank() - 2) || IsContiguous(b, b.rank() - 1));
}

bool AllowsImage(const EmitContext& context, const Gemm& gemm, int k0) {
  const ocl::DeviceInfo& limits = context.target.limits;
  const Dim pitch = ImagePitch(context, gemm);
  const Dim height = ImageHeight(gemm);
  return limits.images && IsSingleOrHalf(gemm) && IsOneOf(k0, {4, 8, 16}) && gemm.b.is_constant &&
         IsStatic(Shape{pitch, height}) && pitch > 0 && pitch / 4 <= limits.max_image_width &&
         height <= limits.max_image_height;
}

Kernel RegisterKernel(const EmitContext& context, const char* name, const Gemm& gemm, Blocks blocks,
                      bool indirect, bool aligns_steps) {
  Operand a = gemm.a;
  const int last = a.rank() - 1;
  // Every tap reads the input again, so one copy costs less than strided reads.
  if (gemm.window && !IsContiguous(a, last)) {
    a = Pack(context, a, a.dtype, a.shape, gemm.batch_rank);
  }
  Kernel kernel = GemmKernel(context, name, gemm, a, indirect, WidthOf(blocks.n0));
  if (gemm.window) {
    const Formula value =
        gemm.padding ? Formula::Of(*gemm.padding) : Formula{ir::IntConstant(a.dtype, 0)};
    kernel.Input("padding", Materialize(context, value, a.dtype, {gemm.channels()}, "fill"));
  }
  const int run_width = WidthOf(blocks.k0);
  kernel.Define("M0", blocks.m0);
  kernel.Define("N0", blocks.n0);
  kernel.Define("K0", blocks.k0);
  kernel.Define("WIDTH", WidthOf(blocks.n0));
  kernel.Define("RUN_WIDTH", run_width);
  kernel.Define("IS_HALF", a.dtype == DType::kFloat16 ? 1 : 0);
  kernel.DefineType("A_VALUE", ComputeType(a.dtype), run_width);
  kernel.Define("A_STORED_V", StorageType(a.dtype, run_width));
  kernel.Define("A_ALIGNED", aligns_steps && IsAlignedAlong(a, last, run_width) ? 1 : 0);
  kernel.Define("HAS_TAIL", gemm.channels().IsMultipleOf(blocks.k0) ? 0 : 1);
  kernel.Define("UNROLLS_STORES", context.policy().driver.unrolls_stores ? 1 : 0);
  kernel.Int("channels", gemm.channels());
  if (IsContiguous(a, last)) {
    kernel.Define("A_ALONG", "ALONG_CHANNELS");
    kernel.Define("A_STEP", 1);
  } else {
    const bool by_rows = context.policy().coalesces_loads && LeftRunsAlongRows(gemm, a, blocks.m0);
    kernel.Define("A_ALONG", by_rows ? "ALONG_ROWS" : "ALONG_NEITHER");
    kernel.Define("A_STEP", "a_step");
    kernel.Int("a_step", a.strides[last]);
  }
  return kernel;
}

void AddRight(const EmitContext& context, Kernel& kernel, const Gemm& gemm, Blocks blocks,
              RightLayout layout) {
  const DType value = ComputeType(gemm.b.dtype);
  kernel.DefineType("B_VALUE", value, WidthOf(blocks.n0));
  kernel.DefineType("B_RUN", value, WidthOf(blocks.k0));
  kernel.Define("B_IN_IMAGE", layout == RightLayout::kImage ? 1 : 0);
  const bool in_place = layout == RightLayout::kInPlace;
  if (in_place ? RightRunsAlongChannels(gemm) : layout != RightLayout::kPanels) {
    AddRightAlongChannels(context, kernel, gemm, blocks, layout);
  } else {
    AddRightAlongColumns(context, kernel, gemm, blocks, in_place);
  }
}

void DefineSigns(Kernel& kernel, const Gemm& gemm, bool flips_b) {
  kernel.Define("A_SIGNED", IsSignedInteger(gemm.a.dtype) ? 1 : 0);
  kernel.Define("B_SIGNED", IsSignedInteger(gemm.b.dtype) ? 1 : 0);
  kernel.Define("FLIPS_B", flips_b ? 1 : 0);
}

bool AllowsSlices(const EmitContext& context, const Choice& choice, Blocks blocks) {
  const int group = choice["group"];
  const int slices = choice["slices"];
  const int64_t local_bytes = slices > 1 ? int64_t{4} * blocks.m0 * blocks.n0 * group : 0;
  return context.GroupSize(group) == group && slices >= 1 && slices <= group &&
         std::has_single_bit(static_cast<unsigned>(slices)) &&
         local_bytes <= context.target.limits.local_memory_bytes;
}

void LaunchSlices(Kernel& kernel, const Gemm& gemm, const Choice& choice,
                  bool slices_are_neighbours) {
  const Dim row_blocks = CeilDiv(gemm.rows(), choice["m0"]);
  const Dim column_groups =
      CeilDiv(gemm.columns(), choice["n0"] * (choice["group"] / choice["slices"]));
  kernel.Define("SLICES", choice["slices"]);
  kernel.Define("SLICES_ARE_NEIGHBOURS", slices_are_neighbours ? 1 : 0);
  kernel.Divisor("row_blocks", row_blocks);
  kernel.Divisor("column_groups", column_groups);
  kernel.Launch(choice, gemm.batches() * row_blocks * column_groups, choice["group"]);
}

}  // namespace onnxcl::ops
