// Turns a window's last axis of taps into more channels, for images that have only a few.

#include "ops/cl/gemm/fold_taps.h"

#include <tuple>

#include "ops/cl/elementwise/map.h"

namespace onnxcl::ops {
namespace {

// What `a` reads as outside the image.
ir::Expr Outside(const Gemm& gemm, Formula& formula) {
  return gemm.padding ? formula.Read(*gemm.padding) : ir::Cast(0, ComputeType(gemm.a.dtype));
}

// Makes the weights and the window match an input that is folded already.
void FoldWeights(const EmitContext& context, Gemm& gemm) {
  ir::Window& window = *gemm.window;
  Shape shape = gemm.b.shape;
  shape.end()[-3] = 1;
  shape.end()[-2] *= window.size.back();
  gemm.b = planner::Reshaped(Pack(context, gemm.b, gemm.b.dtype, gemm.b.shape), shape).value();
  if (!Same(shape.end()[-2], gemm.channels())) {
    shape.end()[-2] = gemm.channels();
    gemm.b = Pack(context, gemm.b, gemm.b.dtype, shape);
  }
  window.size.back() = window.strides.back() = window.dilations.back() = 1;
  window.pads_begin.back() = window.pads_end.back() = 0;
}

// Tiles hold whole chunks of channels, so each output pixel gets its own copy of its taps.
bool FoldIntoChunks(const EmitContext& context, Gemm& gemm, const Formula& image) {
  const ir::Window& window = *gemm.window;
  const int64_t per_chunk = 128 / Bits(gemm.a.dtype);
  const int64_t channels = gemm.channels().hint();
  const int64_t taps = window.size.back();
  const int64_t folded = RoundUp(channels * taps, per_chunk).hint();
  // The copy must save at least a quarter of the multiplications.
  if (4 * folded > 3 * taps * RoundUp(channels, per_chunk).hint()) return false;

  const int axis = gemm.a.rank() - 2;
  std::vector<ir::Expr> at = ir::Coordinates(gemm.a.rank());
  const ir::Expr element = at.back();
  at[axis] = at[axis] * ir::Size(window.strides.back()) - ir::Size(window.pads_begin.back()) +
             element / channels * ir::Size(window.dilations.back());
  at.back() = element % channels;
  Shape shape = gemm.a.shape;
  shape[axis] = gemm.output.shape[gemm.row_axes.back()];
  shape.back() = folded;
  const ir::Expr inside =
      (at[axis] >= 0) & (at[axis] < ir::Size(gemm.a.shape[axis])) & (element < channels * taps);
  Formula gather;
  const ir::Expr outside = Outside(gemm, gather);
  const ir::Expr value = ir::Transform(image.expr, [&](const ir::Expr& x) {
    return x->op == ir::ExprOp::kRead ? gather.Fetch(image.inputs[x->index], at) : ir::Expr();
  });
  gather.expr = ir::Select(inside, ir::Cast(value, ComputeType(gemm.a.dtype)), outside);
  gemm.a = Materialize(context, gather, gemm.a.dtype, shape);
  FoldWeights(context, gemm);
  return true;
}

// Where loads need no alignment, neighbouring pixels can overlap in one padded copy.
bool FoldByOverlap(const EmitContext& context, Gemm& gemm, const Formula& image) {
  const ir::Window& window = *gemm.window;
  const Dim channels = gemm.channels();
  const int64_t taps = window.size.back();
  // Fewer do not repay the copy.
  constexpr int64_t kFewestTaps = 3;
  const Dim before = window.pads_begin.back();
  const Dim after = window.pads_end.back();
  if (channels > kMostImageChannels || taps < kFewestTaps || window.dilations.back() != 1 ||
      before < 0 || after < 0) {
    return false;
  }

  const int axis = gemm.a.rank() - 2;
  const Dim pixels = gemm.output.shape[gemm.row_axes.back()];
  const Dim width = gemm.a.shape[axis];
  Shape shape = gemm.a.shape;
  shape[axis] = before + width + after;
  const Operand padded = context.plan.Temporary(gemm.a.dtype, shape, /*is_constant=*/false);
  Formula outside;
  outside.expr = Outside(gemm, outside);
  for (const auto& [formula, first, count] :
       {std::tuple{image, before, width}, {outside, 0, before}, {outside, before + width, after}}) {
    if (Same(count, 0)) continue;
    EmitMap(context, formula, planner::Sliced(padded, axis, first, count, 1), "pack");
  }
  gemm.a = padded;
  gemm.a.shape[axis] = pixels;
  gemm.a.strides[axis] = channels * window.strides.back();
  gemm.a.shape.back() = channels * taps;
  gemm.a.strides.back() = 1;
  FoldWeights(context, gemm);
  return true;
}

}  // namespace

bool FoldTapsIntoChannels(const EmitContext& context, Gemm& gemm, const Formula& image) {
  if (!gemm.window || !gemm.channels().is_constant() || Same(Product(gemm.a.shape), 0))
    return false;
  const TapFolding folding = context.policy().gemm.tap_folding;
  if (folding == TapFolding::kIntoChunks) return FoldIntoChunks(context, gemm, image);
  return folding == TapFolding::kByOverlap && FoldByOverlap(context, gemm, image);
}

}  // namespace onnxcl::ops
