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

// [batch..., columns / n0, taps..., channels, n0], or with the channels in quads.
Shape PanelShape(const Gemm& gemm, int n0, bool in_quads) {
  Shape shape = DistinctRight(gemm).shape;
  shape.back() = n0;
  shape.insert(shape.begin() + gemm.batch_rank, CeilDiv(gemm.columns(), n0));
  if (!in_quads) return shape;
  shape.end()[-2] = CeilDiv(gemm.channels(), 4);
  shape.emplace_back(4);
  return shape;
}

// The last panel repeats the last column, and the last quad ends in zeros.
Formula PanelElement(const Gemm& gemm, int n0, bool in_quads) {
  const Operand b = DistinctRight(gemm);
  const int batch_rank = gemm.batch_rank;
  if (gemm.columns().IsMultipleOf(n0) && (!in_quads || gemm.channels().IsMultipleOf(4))) {
    Operand split = planner::SplitAxis(b, b.rank() - 1, gemm.columns() / n0);
    Axes order = AxisRange(0, b.rank() + 1);
    std::rotate(order.begin() + batch_rank, order.end() - 2, order.end() - 1);
    split = planner::Transposed(split, order);
    if (!in_quads) return Formula::Of(split);
    order = AxisRange(0, b.rank() + 2);
    std::swap(order.end()[-2], order.back());
    return Formula::Of(
        planner::Transposed(planner::SplitAxis(split, b.rank() - 1, gemm.channels() / 4), order));
  }
  std::vector<ir::Expr> at = ir::Coordinates(b.rank() + 1);
  at.back() = at[batch_rank] * n0 + at.back();
  at.erase(at.begin() + batch_rank);
  ir::Expr& channel = at.end()[-2];
  if (in_quads) channel = channel * 4 + ir::Coordinate(b.rank() + 1);
  Formula formula;
  formula.expr = formula.Fetch(b, at);
  if (in_quads) formula.expr = ir::Select(channel < ir::Size(gemm.channels()), formula.expr, 0);
  return formula;
}

// Pixels wrapped into rows, so that only the last row has padding.
struct WrappedImage {
  int64_t width;
  int64_t height;
};

WrappedImage Wrap(const EmitContext& context, int64_t pixels) {
  // A power of two, which holds a usual step whole.
  constexpr int64_t kNarrowest = 64;
  const ocl::DeviceInfo& limits = context.target.limits;
  int64_t width = std::max(kNarrowest, limits.image_pitch_alignment);
  while (width <= limits.max_image_width && pixels > width * limits.max_image_height) width *= 2;
  return {width, (pixels + width - 1) / width};
}

// Fills the start of a new storage with the panels, and adds that storage as an image.
Operand PanelsInImage(const EmitContext& context, Kernel& kernel, const Gemm& gemm, Blocks blocks,
                      bool in_quads) {
  const Shape shape = PanelShape(gemm, blocks.n0, in_quads);
  const int64_t per_pixel = in_quads ? 16 : 4;
  const auto [width, height] = Wrap(context, Product(shape).hint() / per_pixel);
  Operand panels = context.plan.Temporary(gemm.b.dtype, {width * height * per_pixel}, true);
  panels.shape = shape;
  panels.strides = planner::DenseStrides(shape, AxisRange(0, panels.rank()));
  EmitMap(context, PanelElement(gemm, blocks.n0, in_quads), panels, "pack");

  Operand pixels = panels;
  if (in_quads) {
    pixels.dtype = DType::kUInt32;
    pixels.shape.back() = 1;
  }
  kernel.Image("b_image", pixels, width, height);
  kernel.Int("b_row_bits", std::countr_zero(static_cast<uint64_t>(width)));
  kernel.Define("READ_PIXEL", IsFloat(pixels.dtype)           ? "READ_FLOATS"
                              : IsSignedInteger(pixels.dtype) ? "read_imagei"
                                                              : "read_imageui");
  const int64_t step_pixels = int64_t{blocks.k0} * blocks.n0 / per_pixel;
  kernel.Define("STEPS_STAY_IN_ROW",
                width % step_pixels == 0 && gemm.channels().IsMultipleOf(blocks.k0) ? 1 : 0);
  return panels;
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
                           Blocks blocks, bool in_place) {
  const int width = WidthOf(blocks.k0);
  const Operand b =
      in_place ? ColumnsFirst(gemm) : Runs(context, gemm, RoundUp(gemm.channels(), width));
  AddRightOperand(kernel, b, gemm.batch_rank);
  kernel.Define("B_ALONG", "ALONG_CHANNELS");
  kernel.Define("B_STORED_V", StorageType(b.dtype, width));
  kernel.Define("B_ALIGNED", IsAlignedAlong(b, b.rank() - 1, width) ? 1 : 0);
  kernel.Define("B_RAGGED", gemm.columns().IsMultipleOf(blocks.n0) ? 0 : 1);
  kernel.Int("b_pitch", b.strides[gemm.batch_rank]);
}

void AddRightAlongColumns(Kernel& kernel, const Gemm& gemm, int n0) {
  const Operand& b = gemm.b;
  AddRightOperand(kernel, b, gemm.batch_rank);
  kernel.Define("B_ALONG", "ALONG_COLUMNS");
  kernel.Define("B_STORED_V", StorageType(b.dtype, WidthOf(n0)));
  kernel.Define("B_ALIGNED", IsAlignedAlong(b, b.rank() - 1, WidthOf(n0)) ? 1 : 0);
  kernel.Define("B_RAGGED", gemm.columns().IsMultipleOf(n0) ? 0 : 1);
  kernel.Define("B_STEP", "b_step");
  kernel.Int("b_step", b.strides[b.rank() - 2]);
  kernel.Int("b_pitch", n0);
}

void AddPanels(const EmitContext& context, Kernel& kernel, const Gemm& gemm, Blocks blocks,
               bool in_quads, bool in_image) {
  const int width = WidthOf(blocks.n0);
  Shape shape = PanelShape(gemm, blocks.n0, in_quads);
  const Operand distinct =
      in_image ? PanelsInImage(context, kernel, gemm, blocks, in_quads)
               : Materialize(context, PanelElement(gemm, blocks.n0, in_quads), gemm.b.dtype, shape);
  std::copy_n(gemm.b.shape.begin(), gemm.batch_rank, shape.begin());
  const Operand b = planner::Broadcasted(distinct, shape);
  if (in_image) {
    kernel.Offset("b_batch", b, AxisRange(0, gemm.batch_rank));
  } else {
    AddRightOperand(kernel, b, gemm.batch_rank);
  }
  kernel.Define("B_ALONG", in_quads ? "ALONG_QUADS" : "ALONG_COLUMNS");
  kernel.Define("B_STORED_V", StorageType(b.dtype, width));
  kernel.Define("B_ALIGNED", 1);
  kernel.Define("B_RAGGED", 0);
  kernel.Define("B_STEP", "N0");
  kernel.Int("b_pitch", b.strides[gemm.batch_rank]);
}

// Whether a dense `a` is stored transposed, so that one vector holds a channel of m0 rows.
// A second path for a partial block would take more registers than Mali has.
bool LeftRunsAlongRows(const Gemm& gemm, const Operand& a, int m0) {
  Dim stride = 1;
  for (int axis = a.rank() - 2; axis >= gemm.batch_rank; --axis) {
    if (!Same(a.shape[axis], 1) && !Same(a.strides[axis], stride)) return false;
    stride *= a.shape[axis];
  }
  return IsOneOf(m0, {2, 4, 8}) && gemm.rows().is_constant() && gemm.rows().IsMultipleOf(m0);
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

bool AllowsImage(const EmitContext& context, const Gemm& gemm, int n0) {
  const ocl::DeviceInfo& limits = context.target.limits;
  const Dim elements = Product(PanelShape(gemm, n0, false));
  if (!limits.images || (!IsSingleOrHalf(gemm) && !IsQuantized(gemm)) || n0 % 4 != 0 ||
      !gemm.b.is_constant || !elements.is_constant() || elements.hint() == 0) {
    return false;
  }
  // Quads need fewer pixels than this.
  const int64_t width = Wrap(context, elements.hint() / 4).width;
  return width <= limits.max_image_width && std::has_single_bit(static_cast<uint64_t>(width));
}

bool SettlesHalves(const ir::Numerics& numerics) {
  return numerics.is_half() && numerics.accumulator != DType::kFloat16;
}

void DefineArithmetic(Kernel& kernel, const Gemm& gemm, Blocks blocks,
                      const ir::Numerics& numerics) {
  const int width = WidthOf(blocks.n0);
  const int run_width = WidthOf(blocks.k0);
  kernel.DefineType("TERM", gemm.sum_type(), width, numerics);
  kernel.DefineType("A_VALUE", ComputeType(gemm.a.dtype), run_width, numerics);
  kernel.DefineType("B_VALUE", ComputeType(gemm.b.dtype), width, numerics);
  kernel.DefineType("B_RUN", ComputeType(gemm.b.dtype), run_width, numerics);
  kernel.Define("MULTIPLIES_HALVES", numerics.is_half() ? 1 : 0);
  kernel.Define("SETTLES_STRETCHES", SettlesHalves(numerics) ? 1 : 0);
  kernel.Define("LONGEST_HALF_SUM", ir::kLongestHalfSum);
}

Kernel RegisterKernel(const EmitContext& context, const char* name, const Gemm& gemm, Blocks blocks,
                      bool indirect) {
  Operand a = gemm.a;
  const int last = a.rank() - 1;
  // Every tap reads the input again, so one copy costs less than strided reads.
  if (gemm.window && !IsContiguous(a, last)) {
    a = Pack(context, a, a.dtype, a.shape, gemm.batch_rank);
  }
  Operand in_buffer = a;
  if (a.as_image) in_buffer.storage = -1;
  Kernel kernel = GemmKernel(context, name, gemm, in_buffer, indirect, WidthOf(blocks.n0));
  kernel.Define("A_IN_IMAGE", a.as_image ? 1 : 0);
  if (a.as_image) kernel.Texels("a_texels", a);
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
  DefineArithmetic(kernel, gemm, blocks, {});
  kernel.Define("A_STORED_V", StorageType(a.dtype, run_width));
  kernel.Define("A_ALIGNED", IsAlignedAlong(a, last, run_width) ? 1 : 0);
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
              RightLayout layout, bool in_image) {
  kernel.Define("B_IN_IMAGE", in_image ? 1 : 0);
  const bool in_pairs = layout == RightLayout::kPanels && gemm.b.dtype == DType::kFloat16 &&
                        blocks.n0 == 4 && blocks.k0 % 2 == 0 && gemm.channels().IsMultipleOf(2);
  kernel.Define("B_IN_PAIRS", in_pairs ? 1 : 0);
  if (IsQuantized(gemm) && blocks.k0 % 4 == 0) {
    kernel.Define("QUADS", blocks.k0 / 4);
    kernel.DefineType("RUN_WORDS", DType::kUInt32, blocks.k0 / 4);
    kernel.DefineType("ROW_WORDS", DType::kUInt32, WidthOf(blocks.n0));
  }
  const bool in_place = layout == RightLayout::kInPlace;
  if (layout == RightLayout::kRuns || (in_place && RightRunsAlongChannels(gemm))) {
    AddRightAlongChannels(context, kernel, gemm, blocks, in_place);
  } else if (in_place) {
    AddRightAlongColumns(kernel, gemm, blocks.n0);
  } else {
    AddPanels(context, kernel, gemm, blocks, layout == RightLayout::kQuads, in_image);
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
