#include "ops/cl/product_registers.h"

#include <algorithm>
#include <bit>

#include "ops/cl/features.h"
#include "ops/cl/map.h"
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
Operand DistinctRight(const MatrixProduct& product) {
  Operand b = product.b;
  for (int axis = 0; axis < product.batch_rank; ++axis) {
    if (Same(b.strides[axis], 0)) b.shape[axis] = 1;
  }
  return b;
}

// The last panel repeats the last column.
Operand Panels(const Context& context, const MatrixProduct& product, int n0) {
  const Operand b = DistinctRight(product);
  const int batch_rank = product.batch_rank;
  const Dim panel_count = CeilDiv(product.columns(), n0);
  Shape shape = b.shape;
  shape.back() = n0;
  shape.insert(shape.begin() + batch_rank, panel_count);
  Formula formula;
  if (product.columns().IsMultipleOf(n0)) {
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
  std::copy_n(product.b.shape.begin(), batch_rank, shape.begin());
  return planner::Broadcasted(panels, shape);
}

Dim ImagePitch(const Context& context, const MatrixProduct& product) {
  return RoundUp(product.channels(),
                 4 * std::max<int64_t>(context.target.limits.image_pitch_alignment, 1));
}

Dim ImageHeight(const MatrixProduct& product) {
  Shape shape = DistinctRight(product).shape;
  shape.erase(shape.end() - 2);
  return Product(shape);
}

Operand ColumnsFirst(const MatrixProduct& product) {
  Axes order = AxisRange(0, product.b.rank());
  std::rotate(order.begin() + product.batch_rank, order.end() - 1, order.end());
  return planner::Transposed(product.b, order);
}

Operand Runs(const Context& context, const MatrixProduct& product, Dim pitch) {
  const Operand b = ColumnsFirst(product);
  Shape shape = b.shape;
  shape.back() = pitch;
  return Pack(context, b, b.dtype, shape, product.batch_rank);
}

void AddRightAlongChannels(const Context& context, Kernel& kernel, const MatrixProduct& product,
                           Blocks blocks, RightLayout layout) {
  const int width = WidthOf(blocks.k0);
  const Dim pitch = layout == RightLayout::kImage ? ImagePitch(context, product)
                                                  : RoundUp(product.channels(), width);
  const Operand b =
      layout == RightLayout::kInPlace ? ColumnsFirst(product) : Runs(context, product, pitch);
  AddRightOperand(kernel, b, product.batch_rank);
  kernel.Define("B_ALONG", "ALONG_CHANNELS");
  kernel.Define("B_STORED_V", StorageType(b.dtype, width));
  kernel.Define("B_ALIGNED", IsAlignedAlong(b, b.rank() - 1, width) ? 1 : 0);
  kernel.Define("B_RAGGED", product.columns().IsMultipleOf(blocks.n0) ? 0 : 1);
  kernel.Int("b_pitch", b.strides[product.batch_rank]);
  kernel.Int("b_tap", pitch);
  if (layout == RightLayout::kImage) {
    kernel.Image("b_image", b, pitch.hint() / 4, ImageHeight(product).hint());
  }
}

void AddRightAlongColumns(const Context& context, Kernel& kernel, const MatrixProduct& product,
                          Blocks blocks, bool in_place) {
  const int width = WidthOf(blocks.n0);
  const Operand b = in_place ? product.b : Panels(context, product, blocks.n0);
  AddRightOperand(kernel, b, product.batch_rank);
  kernel.Define("B_ALONG", "ALONG_COLUMNS");
  kernel.Define("B_STORED_V", StorageType(b.dtype, width));
  kernel.Define("B_ALIGNED", IsAlignedAlong(b, b.rank() - 1, width) ? 1 : 0);
  kernel.Define("B_RAGGED", in_place && !product.columns().IsMultipleOf(blocks.n0) ? 1 : 0);
  kernel.Define("B_STEP", in_place ? "b_step" : "N0");
  if (in_place) kernel.Int("b_step", b.strides[b.rank() - 2]);
  kernel.Int("b_pitch", in_place ? blocks.n0 : b.strides[product.batch_rank]);
  kernel.Int("b_tap", product.channels() * blocks.n0);
}

// Whether a dense `a` is stored transposed, so that one vector holds a channel of m0 rows.
bool LeftRunsAlongRows(const MatrixProduct& product, const Operand& a, int m0) {
  Dim stride = 1;
  for (int axis = a.rank() - 2; axis >= product.batch_rank; --axis) {
    if (!Same(a.shape[axis], 1) && !Same(a.strides[axis], stride)) return false;
    stride *= a.shape[axis];
  }
  return IsOneOf(m0, {2, 4, 8});
}

}  // namespace

Support SupportOf(const Context& context, const std::string& feature) {
  if (!Advertises(context.options.device, feature)) return Support::kSoftware;
  return context.Works(feature) ? Support::kHardware : Support::kBroken;
}

bool TargetHas(const Context& context, const std::string& feature) {
  return Advertises(context.target.limits, feature) &&
         SupportOf(context, feature) != Support::kBroken;
}

bool IsOneOf(int value, std::initializer_list<int> allowed) {
  return std::ranges::count(allowed, value) > 0;
}

bool IsBlockSide(int side) { return IsOneOf(side, {1, 2, 3, 4, 8, 16}); }

bool IsQuantized(const MatrixProduct& product) {
  return IsInteger(product.a.dtype) && Bits(product.a.dtype) == 8;
}

bool IsSingleOrHalf(const MatrixProduct& product) { return product.sum_type() == DType::kFloat32; }

bool RightRunsAlongChannels(const MatrixProduct& product) {
  const Operand& b = product.b;
  return IsContiguous(b, b.rank() - 2) &&
         (!IsContiguous(b, b.rank() - 1) || Same(product.columns(), 1));
}

bool AllowsRightInPlace(const MatrixProduct& product) {
  const Operand& b = product.b;
  return !product.window && (IsContiguous(b, b.rank() - 2) || IsContiguous(b, b.rank() - 1));
}

bool AllowsImage(const Context& context, const MatrixProduct& product, int k0) {
  const ocl::DeviceInfo& limits = context.target.limits;
  const Dim pitch = ImagePitch(context, product);
  const Dim height = ImageHeight(product);
  return limits.images && IsSingleOrHalf(product) && IsOneOf(k0, {4, 8, 16}) &&
         product.b.is_constant && IsStatic(Shape{pitch, height}) && pitch > 0 &&
         pitch / 4 <= limits.max_image_width && height <= limits.max_image_height;
}

Kernel RegisterKernel(const Context& context, const char* name, const MatrixProduct& product,
                      Blocks blocks, bool indirect, bool aligns_steps) {
  Operand a = product.a;
  const int last = a.rank() - 1;
  // Every tap reads the input again, so one copy costs less than strided reads.
  if (product.window && !IsContiguous(a, last)) {
    a = Pack(context, a, a.dtype, a.shape, product.batch_rank);
  }
  Kernel kernel = ProductKernel(context, name, product, a, indirect, WidthOf(blocks.n0));
  if (product.window) {
    const Formula value =
        product.padding ? Formula::Of(*product.padding) : Formula{ir::IntConstant(a.dtype, 0)};
    kernel.Input("padding", Materialize(context, value, a.dtype, {product.channels()}, "fill"));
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
  kernel.Define("HAS_TAIL", product.channels().IsMultipleOf(blocks.k0) ? 0 : 1);
  // A CPU indexes private memory for free, and its compiler is slow.
  const bool on_cpu = context.options.device.type == ocl::DeviceType::kCpu;
  kernel.Define("STORE_LOOP", on_cpu ? "NO_UNROLL" : "UNROLL");
  kernel.Int("channels", product.channels());
  if (IsContiguous(a, last)) {
    kernel.Define("A_ALONG", "ALONG_CHANNELS");
    kernel.Define("A_STEP", 1);
  } else {
    const bool by_rows = !context.target.is_cpu() && LeftRunsAlongRows(product, a, blocks.m0);
    kernel.Define("A_ALONG", by_rows ? "ALONG_ROWS" : "ALONG_NEITHER");
    kernel.Define("A_STEP", "a_step");
    kernel.Int("a_step", a.strides[last]);
  }
  return kernel;
}

void AddRight(const Context& context, Kernel& kernel, const MatrixProduct& product, Blocks blocks,
              RightLayout layout) {
  const DType value = ComputeType(product.b.dtype);
  kernel.DefineType("B_VALUE", value, WidthOf(blocks.n0));
  kernel.DefineType("B_RUN", value, WidthOf(blocks.k0));
  kernel.Define("B_IN_IMAGE", layout == RightLayout::kImage ? 1 : 0);
  const bool in_place = layout == RightLayout::kInPlace;
  if (in_place ? RightRunsAlongChannels(product) : layout != RightLayout::kPanels) {
    AddRightAlongChannels(context, kernel, product, blocks, layout);
  } else {
    AddRightAlongColumns(context, kernel, product, blocks, in_place);
  }
}

void DefineSigns(Kernel& kernel, const MatrixProduct& product, bool flips_b) {
  kernel.Define("A_SIGNED", IsSignedInteger(product.a.dtype) ? 1 : 0);
  kernel.Define("B_SIGNED", IsSignedInteger(product.b.dtype) ? 1 : 0);
  kernel.Define("FLIPS_B", flips_b ? 1 : 0);
}

bool AllowsSlices(const Context& context, const Choice& choice, Blocks blocks) {
  const int group = choice["group"];
  const int slices = choice["slices"];
  const int64_t local_bytes = slices > 1 ? int64_t{4} * blocks.m0 * blocks.n0 * group : 0;
  return context.GroupSize(group) == group && slices >= 1 && slices <= group &&
         std::has_single_bit(static_cast<unsigned>(slices)) &&
         local_bytes <= context.target.limits.local_memory_bytes;
}

void LaunchSlices(Kernel& kernel, const MatrixProduct& product, const Choice& choice,
                  bool slices_are_neighbours) {
  const Dim row_blocks = CeilDiv(product.rows(), choice["m0"]);
  const Dim column_groups =
      CeilDiv(product.columns(), choice["n0"] * (choice["group"] / choice["slices"]));
  kernel.Define("SLICES", choice["slices"]);
  kernel.Define("SLICES_ARE_NEIGHBOURS", slices_are_neighbours ? 1 : 0);
  kernel.Divisor("row_blocks", row_blocks);
  kernel.Divisor("column_groups", column_groups);
  kernel.Launch(choice, product.batches() * row_blocks * column_groups, choice["group"]);
}

}  // namespace onnxcl::ops
