#include "ops/cl/map.h"
#include "ops/cl/product_variant.h"

namespace onnxcl::ops {

void FoldTapsIntoChannels(const Context& context, MatrixProduct& product) {
  if (!product.window || !product.channels().is_constant()) return;
  ir::Window& window = *product.window;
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
  const ir::Expr inside =
      (at[axis] >= 0) & (at[axis] < ir::Size(product.a.shape[axis])) & (element < channels * taps);
  Formula gather;
  const ir::Expr outside = product.padding ? gather.Read(*product.padding) : ir::Expr(0);
  gather.expr = ir::Select(inside, gather.Fetch(product.a, at), outside);
  Shape shape = product.a.shape;
  shape[axis] = product.output.shape[product.row_axes.back()];
  shape.back() = folded;
  product.a = Materialize(context, gather, product.a.dtype, shape);

  shape = product.b.shape;
  shape[shape.size() - 3] = 1;
  shape[shape.size() - 2] = channels * taps;
  const Operand merged =
      planner::Reshaped(Pack(context, product.b, product.b.dtype, product.b.shape), shape).value();
  shape[shape.size() - 2] = folded;
  product.b = Pack(context, merged, merged.dtype, shape);
  window.size.back() = window.strides.back() = window.dilations.back() = 1;
  window.pads_begin.back() = window.pads_end.back() = 0;
}

}  // namespace onnxcl::ops
