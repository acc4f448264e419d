#include "ops/cl/window/window.h"

#include "absl/strings/ascii.h"
#include "ops/cl/images.h"
#include "ops/cl/operators.h"
#include "ops/cl/rows/rows.h"
#include "ops/cl/window/window_choice.h"
#include "runtime/base/error.h"

namespace onnxcl::ops {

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

Access AddWindow(Kernel& kernel, const WindowProblem& problem, int pixels, int width,
                 bool shares_program) {
  using Kind = ir::PoolOp::Kind;
  const Shape& out = problem.output.shape;
  const std::array<WindowAxis, 3> axes = WindowAxes(problem.window);
  const DType dtype = problem.source.expr.dtype();
  const int64_t taps = ElementCount(problem.window.size);
  const Dim channels = out[1];
  const bool whole = channels.IsMultipleOf(width);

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
    const auto number = [&](const std::string& macro, int64_t value, bool is_argument) {
      if (!is_argument) return kernel.Define(macro, value);
      kernel.Define(macro, absl::AsciiStrToLower(macro));
      kernel.Int(absl::AsciiStrToLower(macro), value);
    };
    number("STRIDE_" + axis.macro, axis.stride, shares_program && exists && !problem.transposed);
    number("DILATION_" + axis.macro, axis.dilation, shares_program && exists);
    kernel.Int("pad_" + axis.name, axis.pad_begin);
    kernel.Int("in_" + axis.name, in);
    kernel.Int("padded_end_" + axis.name, in + axis.pad_end);
    kernel.Divisor("out_" + axis.name, exists ? out[axis.index + 2] : 1);
  }
  kernel.Int("size_h", axes[1].size);
  kernel.Int("channels", channels);

  Access source{problem.input, groups, width, whole, in_half};
  source.domain.emplace_back(taps);
  source.groups.insert(source.groups.end(), {{problem.output.rank()}, {1}});
  kernel.Load("load", problem.source, source);
  if (problem.weights) {
    kernel.Load("load_weight", *problem.weights,
                {{taps, channels}, {{0}, {1}}, width, whole, in_half});
  }
  groups.push_back({1});
  return {out, groups, width, whole};
}

void ReadThroughImages(const EmitContext& context, WindowProblem& problem, const Operand& output) {
  problem.source = WithImage(context, problem.source, 1, output);
  if (problem.weights) problem.weights = WithImage(context, *problem.weights, 1, output);
}

void EmitWindow(const EmitContext& context, WindowProblem problem) {
  const Choice choice = ChooseWindow(context, problem);
  const Shape& out = problem.output.shape;
  const bool walks_pixels = WalksPixels(context, problem);
  if (!walks_pixels && choice["image"] != 0) ReadThroughImages(context, problem, problem.output);
  Kernel kernel = context.NewKernel(walks_pixels ? "window/pixels" : "window/blocks");
  // Neighbouring pixels share loads only if the compiler knows the stride.
  const bool shares_program = context.policy().most_items_in_shared_program > 0 &&
                              choice["pixels"] == 1 &&
                              context.SharesProgram(CeilDiv(Product(out), choice["width"]).hint());
  const Access access =
      AddWindow(kernel, problem, choice["pixels"], choice["width"], shares_program);
  kernel.ForEnding([&] { kernel.Store("store", problem.epilogue, problem.output, access); });
  kernel.set_joins_family(shares_program && !walks_pixels);
  kernel.set_flops(Product(out) * ElementCount(problem.window.size) * (problem.weights ? 2 : 1));
  const Dim lines = LinesOf(problem);
  const Dim row_blocks = CeilDiv(out.back(), choice["pixels"]);
  kernel.Divisor("row_blocks", row_blocks);
  if (walks_pixels) {
    // Larger windows and ragged vectors would take too long to build.
    constexpr int64_t kMostTaps = 25;
    const bool is_short = access.whole && ElementCount(problem.window.size) <= kMostTaps;
    kernel.Define("NEIGHBOURS", is_short ? 4 : 1);
    return kernel.Launch(choice, lines * row_blocks, 1);
  }

  const Dim vectors = CeilDiv(out[1], choice["width"]);
  const int group = choice["group"];
  const int patch = choice["tile_w"] * choice["tile_h"];
  kernel.Divisor("channel_vectors", vectors);
  // Apart, a small layer takes as long as its launch either way, and a loop builds sooner.
  kernel.Define("UNROLLS_ROWS", shares_program ? "IN_CHAIN" : choice["pixels"] < 4 ? "1" : "0");
  kernel.Define("TILED", patch > 1 ? 1 : 0);
  if (patch == 1) {
    kernel.Int("items", lines * row_blocks * vectors);
    return kernel.Launch(choice, CeilDiv(lines * row_blocks * vectors, group), group);
  }
  kernel.Int("lines", lines);
  kernel.Launch(choice,
                {CeilDiv(vectors, group / patch), CeilDiv(row_blocks, choice["tile_w"]),
                 CeilDiv(lines, choice["tile_h"])},
                {group / patch, choice["tile_w"], choice["tile_h"]});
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
