#include <limits>

#include "frontend/lower/common.h"
#include "frontend/lower/families.h"

namespace onnxcl::frontend {
namespace {

using ir::Combine;
using ir::Coordinate;
using Kind = ir::PoolOp::Kind;

Value PoolOver(LoweringContext& c, Value x, Kind kind) {
  return c.builder.Pool(x, {kind, ReadWindow(c.node, x)}, c.node.Flag("ceil_mode"));
}

// The lowest row-major position in its channel at which each window has its maximum.
Value PositionsOfMaxima(Builder& builder, Value x, Value maxima, const ir::Window& window) {
  const int rank = x->rank();
  Shape shape = maxima->shape;
  shape.push_back(Product(ToShape(window.size)));
  std::vector<Expr> at = ir::Coordinates(rank);
  Expr tap = Coordinate(rank);
  Expr inside = ir::IntConstant(DType::kBool, 1);
  Expr position = ir::IntConstant(DType::kInt32, 0);
  Dim stride = 1;
  for (int axis = rank - 1; axis >= 2; --axis) {
    const int i = axis - 2;
    at[axis] = at[axis] * window.strides[i] + tap % window.size[i] * window.dilations[i] -
               ir::Size(window.pads_begin[i]);
    tap = tap / window.size[i];
    inside = inside & (at[axis] >= 0) & (at[axis] < ir::Size(x->shape[axis]));
    position = position + at[axis] * ir::Size(stride);
    stride *= x->shape[axis];
  }
  const Expr element = Fetch(x, std::move(at));
  Value elements = builder.Map(x->dtype, shape,
                               Select(inside, element, ir::IdentityOf(Combine::kMax, x->dtype)));
  const Expr is_largest =
      Equal(Read(elements), Read(builder.Reduce(elements, Combine::kMax, {rank}))) |
      IsNan(Read(elements));
  Value candidates =
      builder.Map(DType::kInt32, shape,
                  Select(inside & is_largest, position, std::numeric_limits<int32_t>::max()));
  return builder.Squeeze(builder.Reduce(candidates, Combine::kMin, {rank}), rank);
}

Expr ToColumnMajor(Expr position, const Shape& spatial) {
  Expr result = ir::IntConstant(DType::kInt32, 0);
  for (auto extent = spatial.rbegin(); extent != spatial.rend(); ++extent) {
    result = result * ir::Size(*extent) + position % ir::Size(*extent);
    position = position / ir::Size(*extent);
  }
  return result;
}

void MaxPool(LoweringContext& c) {
  Value x = c.input(0);
  Value maxima = PoolOver(c, x, Kind::kMax);
  c.Output(maxima);
  if (!c.has_output(1)) return;
  const Shape spatial = SubShape(x->shape, 2, x->rank());
  Expr position = Read(PositionsOfMaxima(c.builder, x, maxima, ReadWindow(c.node, x)));
  if (c.node.Flag("storage_order")) position = ToColumnMajor(position, spatial);
  const Expr channel = Coordinate(0) * ir::Size(x->shape[1]) + Coordinate(1);
  c.Output(1, c.builder.Map(DType::kInt64, maxima->shape,
                            channel * ir::Size(Product(spatial)) + position));
}

void NhwcMaxPool(LoweringContext& c) {
  c.Output(WithChannelsFirst(c.builder, c.input(0),
                             [&](Value x) { return PoolOver(c, x, Kind::kMax); }));
}

void AveragePool(LoweringContext& c) {
  c.Output(PoolOver(c, c.input(0),
                    c.node.Flag("count_include_pad") ? Kind::kAverageWithPads : Kind::kAverage));
}

std::vector<int> SpatialAxes(Value x) {
  RequireRankAtLeast(x, 2, "the input");
  return AxisRange(2, x->rank());
}

void GlobalAveragePool(LoweringContext& c) {
  c.Output(c.builder.Mean(c.input(0), SpatialAxes(c.input(0))));
}

void GlobalMaxPool(LoweringContext& c) {
  c.Output(c.builder.Reduce(c.input(0), Combine::kMax, SpatialAxes(c.input(0))));
}

void LpPool(LoweringContext& c) {
  Value x = c.input(0);
  const double p = c.opset() < 2 ? c.node.Float("p", 2) : static_cast<double>(c.node.Int("p", 2));
  ONNXCL_REQUIRE(p > 0, "p must be positive");
  Value powers = c.builder.Map(ComputeType(x->dtype), Pow(Abs(Read(x)), p));
  Value sums = c.op_type() == "LpPool" ? PoolOver(c, powers, Kind::kSum)
                                       : c.builder.Reduce(powers, Combine::kSum, SpatialAxes(x));
  c.Output(c.builder.Map(x->dtype, Pow(Read(sums), 1 / p)));
}

void Lrn(LoweringContext& c) {
  Builder& b = c.builder;
  Value x = c.input(0);
  RequireRankAtLeast(x, 2, "the input");
  const int64_t size = c.node.Int("size");
  ONNXCL_REQUIRE(size > 0, "size must be positive");
  // The channels become a spatial axis for a pool to slide along.
  Value squares = b.Map(ComputeType(x->dtype), Read(x) * Read(x));
  squares =
      b.Reshape(squares, {x->shape[0], 1, x->shape[1], Product(SubShape(x->shape, 2, x->rank()))});
  const ir::Window window{
      .size = {size, 1}, .pads_begin = {(size - 1) / 2, 0}, .pads_end = {size / 2, 0}};
  Value sums = b.Reshape(b.Pool(squares, {Kind::kSum, window}), x->shape);
  const double weight = c.node.Float("alpha", 1e-4F) / static_cast<double>(size);
  const Expr base = Read(sums) * weight + c.node.Float("bias", 1);
  c.Output(b.Map(x->dtype, Read(x) / Pow(base, c.node.Float("beta", 0.75F))));
}

}  // namespace

OpRows PoolOps() {
  return {
      Device("MaxPool", 1, MaxPool,
             "auto_pad ceil_mode dilations kernel_shape pads storage_order strides")
          .Outputs(2),
      Device("AveragePool", 1, AveragePool,
             "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"),
      Device("LpPool", 1, LpPool, "auto_pad ceil_mode dilations kernel_shape p pads strides"),
      Device("GlobalAveragePool", 1, GlobalAveragePool),
      Device("GlobalMaxPool", 1, GlobalMaxPool),
      Device("GlobalLpPool", 1, LpPool, "p"),
      Device("LRN", 1, Lrn, "alpha beta bias size"),
      Device("NhwcMaxPool", 1, NhwcMaxPool,
             "auto_pad ceil_mode dilations kernel_shape pads strides")
          .In(kMicrosoftDomain),
  };
}

}  // namespace onnxcl::frontend
