// Winograd's F(4x4, 3x3): a convolution as 36 products on transformed tiles, which need a quarter
// of the multiplications, or F(2x2, 3x3), with 16 products and four ninths. An axis of depth stays
// a convolution inside those products.

#include "ops/cl/gemm/winograd.h"

#include <algorithm>

#include "ops/cl/gemm/variant.h"

namespace onnxcl::ops {
namespace {

using planner::AxisRange;

constexpr char kName[] = "winograd";

// As numbered in gemm/winograd.cl.
enum class Stage { kWeights, kInput, kOutput };

// The side of a transform that is a stack of images, with channels along the last group of axes.
struct Images {
  Shape shape;
  Axes planes;
  int height_axis;
  Axes channels;
  // Of an output tile.
  int side;
  Dim tile_rows = 1;
  Dim tile_columns = 1;
  Dim pad_h = 0;
  Dim pad_w = 0;

  int64_t points() const { return (side + 2) * (side + 2); }
  Dim tiles() const { return Product(planner::Pick(shape, planes)) * tile_rows * tile_columns; }
  Dim channel_count() const { return Product(planner::Pick(shape, channels)); }
};

Images OutputImages(const Gemm& gemm, int side) {
  const Shape& shape = gemm.output.shape;
  const int height_axis = gemm.row_axes.end()[-2];
  return {shape,
          {gemm.row_axes.begin(), gemm.row_axes.end() - 2},
          height_axis,
          gemm.column_axes,
          side,
          CeilDiv(shape[height_axis], side),
          CeilDiv(shape[height_axis + 1], side)};
}

Images InputImages(const Gemm& gemm, int side) {
  const int rank = gemm.a.rank();
  const Images output = OutputImages(gemm, side);
  const Shape& pads = gemm.window->pads_begin;
  return {gemm.a.shape,     AxisRange(0, rank - 3), rank - 3,       {rank - 1}, side,
          output.tile_rows, output.tile_columns,    pads.end()[-2], pads.back()};
}

Images WeightImages(const Gemm& gemm, int side) {
  const int rank = gemm.b.rank();
  Axes planes = AxisRange(0, rank - 4);
  planes.push_back(rank - 2);
  return {gemm.b.shape, planes, rank - 4, {rank - 1}, side};
}

Shape TransformedShape(const Images& images) {
  return {images.points(), images.tiles(), images.channel_count()};
}

void EmitTransform(const EmitContext& context, Stage stage, const Images& images,
                   const Operand& from, const Formula& epilogue, const Operand& to) {
  const Dim channels = images.channel_count();
  const int widest = context.policy().gemm.winograd_lanes * (images.side == 2 ? 2 : 1);
  const int width = channels.IsMultipleOf(widest) ? widest : 1;
  const int axis = images.height_axis;
  const Access spatial{images.shape, {images.planes, {axis}, {axis + 1}, images.channels}, width};
  const Access transformed{TransformedShape(images), {{0}, {1}, {2}}, width};

  Kernel kernel = context.NewKernel("gemm/winograd");
  kernel.DefineType("T", DType::kFloat32, width);
  kernel.Define("WIDTH", width);
  kernel.Define("STAGE", static_cast<int>(stage));
  kernel.Define("TILE", images.side);
  kernel.Int("channels", channels);
  kernel.Divisor("channel_vectors", channels / width);
  kernel.Divisor("tile_rows", images.tile_rows);
  kernel.Divisor("tile_columns", images.tile_columns);
  kernel.Int("height", images.shape[axis]);
  kernel.Int("width", images.shape[axis + 1]);
  kernel.Int("pad_h", images.pad_h);
  kernel.Int("pad_w", images.pad_w);
  const bool is_output = stage == Stage::kOutput;
  kernel.Load("load", Formula::Of(from), is_output ? transformed : spatial);
  kernel.Store("store", epilogue, to, is_output ? spatial : transformed);
  const char* name = is_output                ? kName
                     : stage == Stage::kInput ? "winograd_input"
                                              : "winograd_weights";
  context.LaunchItems(kernel, {name, {{"tile", images.side}}}, images.tiles() * (channels / width));
}

Operand Transformed(const EmitContext& context, Stage stage, const Images& images,
                    const Operand& from, DType dtype, const Shape& result_shape) {
  const Operand to = context.plan.Temporary(dtype, TransformedShape(images), from.is_constant);
  EmitTransform(context, stage, images, from, {ir::Result(DType::kFloat32)}, to);
  return planner::Reshaped(to, result_shape).value();
}

void Emit(const EmitContext& context, const Gemm& gemm, const Choice& choice) {
  const int side = choice["tile"];
  // The larger tile would round halves too much.
  const bool in_half = gemm.numerics.is_half() && side == 2;
  const DType factors = in_half ? DType::kFloat16 : DType::kFloat32;
  const Images output = OutputImages(gemm, side);
  const int64_t points = output.points();
  const Dim channels = gemm.channels();
  const Dim columns = gemm.columns();
  Shape a_shape = {points, output.tiles(), channels};
  Shape b_shape = {points, channels, columns};
  Shape sums_shape = TransformedShape(output);
  std::optional<ir::Window> window;
  if (const ir::Window& whole = *gemm.window; whole.size.size() == 3) {
    const Dim images = gemm.a.shape[1];
    const Dim plane_tiles = output.tile_rows * output.tile_columns;
    window = {{whole.size[0], 1},
              {whole.strides[0], 1},
              {whole.dilations[0], 1},
              {whole.pads_begin[0], 0},
              {whole.pads_end[0], 0}};
    a_shape = {points, images, gemm.a.shape[2], plane_tiles, channels};
    b_shape = {points, whole.size[0], 1, channels, columns};
    sums_shape = {points, images, output.shape[output.planes[1]], plane_tiles, columns};
  }
  const Operand sums = context.plan.Temporary(
      gemm.output.dtype == DType::kFloat16 ? factors : DType::kFloat32, sums_shape);
  EmitGemm(context, {.a = Transformed(context, Stage::kInput, InputImages(gemm, side), gemm.a,
                                      factors, a_shape),
                     .b = Transformed(context, Stage::kWeights, WeightImages(gemm, side), gemm.b,
                                      factors, b_shape),
                     .batch_rank = 1,
                     .window = window,
                     .numerics = in_half ? gemm.numerics : ir::Numerics(),
                     .epilogue = {ir::Result(DType::kFloat32)},
                     .output = sums,
                     .batch_axes = {0},
                     .row_axes = AxisRange(1, sums.rank() - 2),
                     .column_axes = {sums.rank() - 1}});
  EmitTransform(context, Stage::kOutput, output,
                planner::Reshaped(sums, TransformedShape(output)).value(), gemm.epilogue,
                gemm.output);
}

bool HasSuitableWindow(const Gemm& gemm) {
  if (!gemm.window || gemm.sum_type() != DType::kFloat32 || gemm.grouped) return false;
  const ir::Window& window = *gemm.window;
  const int rank = static_cast<int>(window.size.size());
  const auto suits = [&](int i) {
    return window.size[i] == 3 && window.strides[i] == 1 && window.dilations[i] == 1;
  };
  return (rank == 2 || rank == 3) && suits(rank - 2) && suits(rank - 1) &&
         !Same(Product(gemm.a.shape), 0);
}

// Compares sizes, and so leaves a guard: call it only if the variant is otherwise wanted.
bool FitsMemory(const EmitContext& context, const Gemm& gemm, int side) {
  // In floats: a quarter of the largest allocation, or 1 GiB.
  const int64_t most = std::min<int64_t>(context.target.limits.max_allocation_bytes / 16, 1 << 28);
  return std::ranges::all_of(
      std::array{InputImages(gemm, side), WeightImages(gemm, side), OutputImages(gemm, side)},
      [&](const Images& images) { return Product(TransformedShape(images)) <= most; });
}

int DefaultSide(const Gemm& gemm) { return gemm.numerics.is_half() ? 2 : 4; }

std::optional<Choice> Complete(const EmitContext& context, const Gemm& gemm, const Choice& given) {
  if (context.node != nullptr && context.node->keeps_exact_zeros) return std::nullopt;
  const std::optional<Choice> choice = Overridden({kName, {{"tile", DefaultSide(gemm)}}}, given);
  const bool legal = choice && ((*choice)["tile"] == 2 || (*choice)["tile"] == 4) &&
                     HasSuitableWindow(gemm) && FitsMemory(context, gemm, (*choice)["tile"]);
  return legal ? choice : std::nullopt;
}

std::vector<Choice> Candidates(const EmitContext& /*context*/, const Gemm& /*gemm*/) {
  return {{kName, {{"tile", 2}}}, {kName, {{"tile", 4}}}};
}

}  // namespace

const GemmVariant kWinogradGemm = {kName, Complete, Candidates, Emit};

bool PrefersWinograd(const EmitContext& context, const Gemm& gemm) {
  // What two more launches cost, in the operations that a compute unit could have done meanwhile.
  constexpr double kLaunchFlops = 4e6;
  // The estimate is rough and Winograd costs memory and accuracy, so it must win by a margin.
  constexpr double kWinningRatio = 0.85;
  const GemmPolicy& policy = context.policy().gemm;
  if (gemm.a.dtype == DType::kFloat16 && !policy.winograd_takes_halves) return false;
  if (gemm.numerics.is_tf32() || !gemm.b.is_constant || !HasSuitableWindow(gemm)) {
    return false;
  }
  const int side = DefaultSide(gemm);
  const auto elements = [](const Images& images) {
    return static_cast<double>(images.tiles().hint()) * static_cast<double>(images.points()) *
           static_cast<double>(images.channel_count().hint());
  };
  // Times, in floating-point operations. The transformed tiles are written and then read.
  const double per_element = policy.winograd_flops_per_move;
  const double two_launches = kLaunchFlops * context.target.limits.compute_units;
  const double depth =
      static_cast<double>(gemm.channels().hint()) * static_cast<double>(gemm.taps());
  const double direct = 2 * depth * static_cast<double>(Product(gemm.output.shape).hint());
  const double sums = elements(OutputImages(gemm, side));
  const double moved =
      2 * (elements(InputImages(gemm, side)) + sums) + elements(WeightImages(gemm, side));
  return 2 * depth / 9 * sums + moved * per_element + two_launches < kWinningRatio * direct;
}

}  // namespace onnxcl::ops
