#pragma once

#include <array>

#include "ops/cl/emit_context.h"

namespace onnxcl::ops {

// One spatial axis of a window. Missing leading axes are filled in with these defaults.
struct WindowAxis {
  // "d", "h" or "w", and the same in capitals, as kernels spell them.
  std::string name;
  std::string macro;
  // The tensor's axis, counting from the first spatial one; negative if missing.
  int index = -1;
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Dim pad_begin = 0;
  Dim pad_end = 0;
};
// Depth, height and width, for a window of up to three axes.
std::array<WindowAxis, 3> WindowAxes(const ir::Window& window);

// Combines windows of an image within each channel.
struct WindowProblem {
  const char* variant;
  ir::Window window;
  // Over [N, C, spatial..., taps]; most formulas are the same for every tap.
  Formula source;
  Shape input;
  // Over [taps, C]; without it, `pool` says how taps are combined.
  std::optional<Formula> weights;
  // As EmitContext::Numerics gives it. With half arithmetic, both formulas are plain reads.
  ir::Numerics numerics;
  ir::PoolOp::Kind pool = ir::PoolOp::Kind::kSum;
  bool transposed = false;
  Formula epilogue;
  Operand output;
};
void EmitWindow(const EmitContext& context, WindowProblem problem);
// Adds all that include/window_taps.cl needs. Gives the access for the epilogue's hook.
Access AddWindow(Kernel& kernel, const WindowProblem& problem, int pixels, int width,
                 bool shares_program = false);
// Makes images of the input and the weights, as far as a kernel that writes `output` may.
void ReadThroughImages(const EmitContext& context, WindowProblem& problem, const Operand& output);

// A Conv of up to three spatial axes, in which each channel makes one channel.
bool IsDepthwise(const ir::Node& node);
// Packs its weights.
WindowProblem DepthwiseProblem(const EmitContext& context, const Site& site);

}  // namespace onnxcl::ops
