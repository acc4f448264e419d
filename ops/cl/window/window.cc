#include "ops/cl/window/window.h"

#include "ops/cl/operators.h"
#include "ops/cl/rows/rows.h"
#include "runtime/base/error.h"

namespace onnxcl::ops {
namespace {

// The pixels and channels that a work-item makes at once.
struct Block {
  int pixels;
  int width;
};

// Enough to repay finding the row, and few enough to share a row between cores.
constexpr int kWalkedPixels = 32;
// A row of this many taps shares most of its loads between four pixels, and still fits registers.
constexpr int64_t kFewestWideTaps = 5;
constexpr int64_t kMostWideTaps = 15;
// Larger windows of two pixels would not fit registers.
constexpr int64_t kMostPairedTaps = 25;
// What keeps a compute unit busy: outputs for blocks of 4 x 4, and vectors for pairs.
constexpr int64_t kBusyOutputs = 1024;
constexpr int64_t kBusyVectors = 2048;

Block BlockOf(const EmitContext& context, const WindowProblem& problem, bool walks_pixels) {
  const Shape& out = problem.output.shape;
  const int width = context.VectorWidth(out[1], std::max(Bits(problem.output.dtype), 16));
  if (walks_pixels) return {kWalkedPixels, width};
  if (!problem.weights || problem.transposed || !IsStatic(out)) return {1, width};
  // Neighbours share loads, which pays once there is work enough for every compute unit. A wide
  // window gains more from that than from wide vectors.
  const int64_t per_unit = Product(out).hint() / std::max(context.target.limits.compute_units, 1);
  const int64_t row_taps = problem.window.size.back();
  if (row_taps >= kFewestWideTaps && row_taps <= kMostWideTaps && per_unit > kBusyOutputs &&
      out[1].IsMultipleOf(4)) {
    return {4, 4};
  }
  const bool takes_pairs = out[1].IsMultipleOf(width) &&
                           ElementCount(problem.window.size) <= kMostPairedTaps &&
                           per_unit / width > kBusyVectors;
  return {takes_pairs ? 2 : 1, width};
}

}  // namespace

std::array<WindowAxis, 3> WindowAxes(const ir::Window& window) {
  const int rank = static_cast<int>(window.size.size());
  ONNXCL_SUPPORTED(rank <= 3, "windows of more than 3 spatial axes are not supported here");
  std::array<WindowAxis, 3> axes = {{{"d", "D"}, {"h", "H"}, {"w", "W"}}};
  for (int i = 0; i < rank; ++i) {
    WindowAxis& axis = axes[3 - rank + i];
    axis = {axis.name,
            axis.macro,
            i,
            window.size[i],
            window.strides[i],
            window.dilations[i],
            window.pads_begin[i],
            window.pads_end[i]};
  }
  return axes;
}

void EmitWindow(const EmitContext& context, const WindowProblem& problem) {
  using Kind = ir::PoolOp::Kind;
  const Shape& out = problem.output.shape;
  const std::array<WindowAxis, 3> axes = WindowAxes(problem.window);
  const DType dtype = problem.source.expr.dtype();
  const int64_t taps = ElementCount(problem.window.size);
  const Dim channels = out[1];
  const bool walks_pixels = context.policy().walks_pixels && !problem.transposed;
  const auto [pixels, width] = BlockOf(context, problem, walks_pixels);
  const bool whole = channels.IsMultipleOf(width);

  Kernel kernel = context.NewKernel(walks_pixels ? "window/pixels" : "window/blocks");
  // A long window adds up each row of taps in half, and the rows in float.
  const bool sums_rows = problem.numerics.accumulator != DType::kFloat16;
  const bool in_half =
      problem.numerics.is_half() && (!sums_rows || axes[2].size <= ir::kLongestHalfSum);
  kernel.DefineType("SUM", dtype, width);
  kernel.DefineType("TERM", dtype, width, in_half ? problem.numerics : ir::Numerics());
  kernel.Define("SETTLES_ROWS", in_half && sums_rows ? 1 : 0);
  DefineCombination(kernel, problem.pool == Kind::kMax ? ir::Combine::kMax : ir::Combine::kSum,
                    dtype);
  kernel.Define("WIDTH", width);
  kernel.Define("PIXELS", pixels);
  kernel.Define("HAS_DEPTH", axes[0].index >= 0 ? 1 : 0);
  kernel.Define("TRANSPOSED", problem.transposed ? 1 : 0);
  kernel.Define("WEIGHTED", problem.weights ? 1 : 0);
  kernel.Define("AVERAGES",
                problem.pool == Kind::kAverage || problem.pool == Kind::kAverageWithPads ? 1 : 0);
  kernel.Define("COUNTS_PADS", problem.pool == Kind::kAverageWithPads ? 1 : 0);
  std::vector<Axes> groups = {{0}};
  for (const WindowAxis& axis : axes) {
    const bool exists = axis.index >= 0;
    groups.push_back(exists ? Axes{axis.index + 2} : Axes{});
    const Dim in = exists ? problem.input[axis.index + 2] : 1;
    kernel.Define("SIZE_" + axis.macro, axis.size);
    kernel.Define("STRIDE_" + axis.macro, axis.stride);
    kernel.Define("DILATION_" + axis.macro, axis.dilation);
    kernel.Int("pad_" + axis.name, axis.pad_begin);
    kernel.Int("in_" + axis.name, in);
    kernel.Int("padded_end_" + axis.name, in + axis.pad_end);
    kernel.Divisor("out_" + axis.name, exists ? out[axis.index + 2] : 1);
  }
  const Dim row_blocks = CeilDiv(out.back(), pixels);
  kernel.Int("channels", channels);
  kernel.Divisor("channel_vectors", CeilDiv(channels, width));
  kernel.Divisor("row_blocks", row_blocks);

  Access source{problem.input, groups, width, whole, in_half};
  source.domain.emplace_back(taps);
  source.groups.insert(source.groups.end(), {{problem.output.rank()}, {1}});
  kernel.Load("load", problem.source, source);
  if (problem.weights) {
    kernel.Load("load_weight", *problem.weights,
                {{taps, channels}, {{0}, {1}}, width, whole, in_half});
  }
  groups.push_back({1});
  kernel.Store("store", problem.epilogue, problem.output, {out, groups, width, whole});
  kernel.set_flops(Product(out) * taps * (problem.weights ? 2 : 1));
  const Dim lines = out[0] * Product(Span<Dim>(out).subspan(2, out.size() - 3));
  const Choice choice{problem.variant, {{"pixels", pixels}, {"width", width}}};
  if (walks_pixels) return kernel.Launch(choice, lines * row_blocks, 1);
  context.LaunchItems(kernel, choice, lines * row_blocks * CeilDiv(channels, width));
}

void EmitPool(const EmitContext& context, const Site& site) {
  const auto& op = *site.node.As<ir::PoolOp>();
  const Operand& x = site.inputs[0];
  EmitWindow(context, {.variant = "pool",
                       .window = op.window,
                       .source = Formula::Of(planner::WithUnitAxis(x, x.rank())),
                       .input = x.shape,
                       .pool = op.kind,
                       .epilogue = Formula::Epilogue(site),
                       .output = site.output});
}

}  // namespace onnxcl::ops
