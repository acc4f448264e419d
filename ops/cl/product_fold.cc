// Turns a window's last axis of taps into more channels, for images that have only a few.

#include "ops/cl/map.h"
#include "ops/cl/product_variant.h"

namespace onnxcl::ops {
namespace {

// A copy of `a` in `shape`, from coordinates `at`, of which the last spatial one may be padding.
Operand GatherInput(const Context& context, const MatrixProduct& product,
                    const std::vector<ir::Expr>& at, const ir::Expr& is_wanted,
                    const Shape& shape) {
  const int axis = product.a.rank() - 2;
  ir::Expr inside = (at[axis] >= 0) & (at[axis] < ir::Size(product.a.shape[axis]));
  if (!is_wanted.empty()) inside = inside & is_wanted;
  Formula gather;
  const ir::Expr outside = product.padding ? gather.Read(*product.padding) : ir::Expr(0);
  gather.expr = ir::Select(inside, gather.Fetch(product.a, at), outside);
  return Materialize(context, gather, product.a.dtype, shape);
}

// Makes the weights and the window match an input that is folded already.
void FoldWeights(const Context& context, MatrixProduct& product) {
  ir::Window& window = *product.window;
  Shape shape = product.b.shape;
  shape.end()[-3] = 1;
  shape.end()[-2] *= window.size.back();
  product.b =
      planner::Reshaped(Pack(context, product.b, product.b.dtype, product.b.shape), shape).value();
  if (!Same(shape.end()[-2], product.channels())) {
    shape.end()[-2] = product.channels();
    product.b = Pack(context, product.b, product.b.dtype, shape);
  }
  window.size.back() = window.strides.back() = window.dilations.back() = 1;
  window.pads_begin.back() = window.pads_end.back() = 0;
}

// Tiles hold whole chunks of channels, so each output pixel gets its own copy of its taps.
void FoldIntoChunks(const Context& context, MatrixProduct& product) {
  const ir::Window& window = *product.window;
  const int64_t per_chunk = 128 / Bits(product.a.dtype);
  const int64_t channels = product.channels().hint();
  const int64_t taps = window.size.back();
  const int64_t folded = RoundUp(channels * taps, per_chunk).hint();
  if (4 * folded > 3 * taps * RoundUp(channels, per_chunk).hint()) return;

  const int axis = product.a.rank() - 2;
  std::vector<ir::Expr> at = ir::Coordinates(product.a.rank());
  const ir::Expr element = at.back();
  at[axis] = at[axis] * ir::Size(window.strides.back()) - ir::Size(window.pads_begin.back()) +
             element / channels * ir::Size(window.dilations.back());
  at.back() = element % channels;
  Shape shape = product.a.shape;
  shape[axis] = product.output.shape[product.row_axes.back()];
  shape.back() = folded;
  product.a = GatherInput(context, product, at, element < channels * taps, shape);
  FoldWeights(context, product);
}

// A CPU needs no alignment, so neighbouring pixels can overlap in one padded copy.
void FoldByOverlap(const Context& context, MatrixProduct& product) {
  const ir::Window& window = *product.window;
  const Dim channels = product.channels();
  const int64_t taps = window.size.back();
  if (channels > 4 || taps < 3 || window.dilations.back() != 1) return;

  const int axis = product.a.rank() - 2;
  const Dim pixels = product.output.shape[product.row_axes.back()];
  std::vector<ir::Expr> at = ir::Coordinates(product.a.rank());
  at[axis] = at[axis] - ir::Size(window.pads_begin.back());
  Shape shape = product.a.shape;
  shape[axis] = (pixels - 1) * window.strides.back() + taps;
  product.a = GatherInput(context, product, at, {}, shape);
  product.a.shape[axis] = pixels;
  product.a.strides[axis] = channels * window.strides.back();
  product.a.shape.back() = channels * taps;
  product.a.strides.back() = 1;
  FoldWeights(context, product);
}

}  // namespace

void FoldTapsIntoChannels(const Context& context, MatrixProduct& product) {
  if (!product.window || !product.channels().is_constant() || Product(product.a.shape).hint() == 0)
    return;
  if (context.target.family == Family::kNvidia) FoldIntoChunks(context, product);
  if (context.target.is_cpu()) FoldByOverlap(context, product);
}

}  // namespace onnxcl::ops
