#include "frontend/lower/sampling.h"

#include "frontend/lower/common.h"
#include "frontend/lower/families.h"
#include "frontend/lower/interpolation.h"

namespace onnxcl::frontend {
namespace {

using ir::Coordinate;
using ir::Size;

// Far positions are limited, so that their neighbours' indices cannot overflow.
Expr ToIndex(const Expr& whole) {
  constexpr int kFarthest = 1 << 30;
  return Cast(Clamp(whole, -kFarthest, kFarthest), DType::kInt32);
}

// Mirrors about the centres of the end elements, or else about their outer edges.
Expr Reflect(const Expr& index, Dim extent, bool align_corners) {
  const Expr period = Size((align_corners ? extent - 1 : extent) * 2);
  const int edge = align_corners ? 0 : 1;
  const Expr phase = Select(index < 0, -index - edge, index) % period;
  return Min(phase, period - edge - phase);
}

Taps GridTaps(const SourceNode& node, const Expr& normalized, Dim extent) {
  const bool align_corners = node.Flag("align_corners");
  const DType real = normalized.dtype();
  const Expr position = align_corners ? (normalized + 1) * 0.5 * Size(extent - 1, real)
                                      : ((normalized + 1) * Size(extent, real) - 1) * 0.5;
  const Expr below = Floor(position);
  const std::string mode = node.String("mode", "linear");
  Taps taps;
  if (mode == "nearest") {
    taps = {{ToIndex(Round(position))}};
  } else if (mode == "linear" || mode == "bilinear") {
    taps = LinearTaps(ToIndex(below), position - below);
  } else {
    ONNXCL_SUPPORTED(mode == "cubic" || mode == "bicubic", "unknown mode '", mode, "'");
    taps = CubicTaps(ToIndex(below), position - below, -0.75);
  }
  const std::string padding = node.String("padding_mode", "zeros");
  if (padding == "zeros") return ZeroOutside(taps, extent);
  if (padding == "border") return taps;
  ONNXCL_SUPPORTED(padding == "reflection", "unknown padding_mode '", padding, "'");
  for (Tap& tap : taps) tap.index = Reflect(tap.index, extent, align_corners);
  return taps;
}

void LowerGridSample(LoweringContext& context) {
  const Value x = context.input(0);
  const Value grid = context.input(1);
  RequireRankAtLeast(x, 3, "the input");
  RequireRank(grid, x->rank(), "the grid");
  const int spatial = x->rank() - 2;
  ONNXCL_SUPPORTED(spatial <= 4, "at most 4 spatial axes can be sampled");
  ONNXCL_REQUIRE(grid->shape[0] == x->shape[0] && grid->shape.back() == spatial, "a grid of ",
                 FormatShape(grid->shape), " does not fit an input of ", FormatShape(x->shape));
  Shape shape = {x->shape[0], x->shape[1]};
  std::vector<Expr> entry = {Coordinate(0)};
  for (int i = 0; i < spatial; ++i) {
    shape.push_back(grid->shape[i + 1]);
    entry.push_back(Coordinate(i + 2));
  }
  entry.emplace_back();
  std::vector<Taps> taps = ExactTaps(ir::Coordinates(2));
  for (int i = 0; i < spatial; ++i) {
    // The grid lists the innermost axis first.
    entry.back() = spatial - 1 - i;
    const Expr normalized = Cast(ir::Fetch(grid, entry), RealType(x->dtype));
    taps.push_back(GridTaps(context.node, normalized, x->shape[i + 2]));
  }
  context.Output(context.builder.Map(x->dtype, shape, Interpolate(x, taps)));
}

void LowerAffineGrid(LoweringContext& context) {
  const Value theta = context.input(0);
  Shape shape = context.Dims(1);
  const int spatial = static_cast<int>(shape.size()) - 2;
  ONNXCL_REQUIRE(spatial == 2 || spatial == 3, "size must have 4 or 5 elements");
  const Shape expected = {shape[0], spatial, spatial + 1};
  ONNXCL_REQUIRE(theta->shape == expected, "theta must have the shape ", FormatShape(expected));
  shape.erase(shape.begin() + 1);
  shape.emplace_back(spatial);
  const DType real = RealType(theta->dtype);
  const auto column = [&](int index) {
    return ir::Fetch(theta, {Coordinate(0), Coordinate(spatial + 1), index});
  };
  Expr sum = column(spatial);
  for (int axis = 1; axis <= spatial; ++axis) {
    const Dim extent = shape[axis];
    const Dim span = context.node.Flag("align_corners") && extent > 1 ? extent - 1 : extent;
    const Expr normalized = Cast(Coordinate(axis) * 2 - Size(extent - 1), real) / Size(span, real);
    sum = sum + column(spatial - axis) * normalized;
  }
  context.Output(context.builder.Map(theta->dtype, shape, sum));
}

// The coordinate along `axis` of element number `flat` of a tensor of `shape`.
Expr Unflatten(const Expr& flat, const Shape& shape, int axis) {
  const Dim inner = Product(Span<Dim>(shape).subspan(axis + 1));
  const Expr outer = inner == 1 ? flat : flat / Size(inner);
  return axis == 0 ? outer : outer % Size(shape[axis]);
}

Dim WindowPlaces(const ir::Window& window, int i, Dim extent) {
  const Dim reach = Dim(window.size[i] - 1) * window.dilations[i] + 1;
  return (extent + window.pads_begin[i] + window.pads_end[i] - reach) / window.strides[i] + 1;
}

// The samples [N, C, taps, places...] that the weights of a DeformConv multiply.
Value DeformedColumns(LoweringContext& context, const ir::Window& window) {
  const Value x = context.input(0);
  const Value offsets = context.input(2);
  const int spatial = x->rank() - 2;
  const Shape kernel = ToShape(window.size);
  const Dim tap_count = Product(kernel);
  const int64_t offset_groups = context.node.Int("offset_group", 1);
  ONNXCL_REQUIRE(offset_groups > 0 && x->shape[1] % offset_groups == 0,
                 "offset_group must divide the channels");
  Shape shape = {x->shape[0], x->shape[1], tap_count};
  Shape expected = {x->shape[0], tap_count * offset_groups * spatial};
  std::vector<Expr> entry = {Coordinate(0), Expr()};
  for (int i = 0; i < spatial; ++i) {
    shape.push_back(WindowPlaces(window, i, x->shape[i + 2]));
    expected.push_back(shape.back());
    entry.push_back(Coordinate(i + 3));
  }
  ONNXCL_REQUIRE(offsets->shape == expected, "offset must have the shape ", FormatShape(expected));

  const Expr slot =
      Coordinate(1) / Size(x->shape[1] / offset_groups) * Size(tap_count) + Coordinate(2);
  std::vector<Taps> taps = ExactTaps(ir::Coordinates(2));
  for (int i = 0; i < spatial; ++i) {
    entry[1] = slot * spatial + i;
    const Expr offset = ir::Fetch(offsets, entry);
    const Expr regular = Coordinate(i + 3) * Size(window.strides[i]) - Size(window.pads_begin[i]) +
                         Unflatten(Coordinate(2), kernel, i) * Size(window.dilations[i]);
    taps.push_back(ZeroOutside(LinearTaps(regular + ToIndex(Floor(offset)), offset - Floor(offset)),
                               x->shape[i + 2]));
  }
  Expr sample = Interpolate(x, taps);
  if (const Value mask = context.optional_input(4)) {
    expected[1] = tap_count * offset_groups;
    ONNXCL_REQUIRE(mask->shape == expected, "mask must have the shape ", FormatShape(expected));
    entry[1] = slot;
    sample = sample * ir::Fetch(mask, entry);
  }
  return context.builder.Map(x->dtype, shape, sample);
}

void LowerDeformConv(LoweringContext& context) {
  Builder& builder = context.builder;
  const Value x = context.input(0);
  const Value w = context.input(1);
  const ir::ConvOp op = ReadConv(context.node, x, w);
  ONNXCL_SUPPORTED(x->rank() <= 6, "at most 4 spatial axes can be sampled");
  ONNXCL_REQUIRE(op.groups > 0 && w->shape[0] % op.groups == 0 &&
                     w->shape[1] * op.groups == x->shape[1] &&
                     SubShape(w->shape, 2, w->rank()) == ToShape(op.window.size),
                 "weights of ", FormatShape(w->shape), " do not fit the input and the attributes");
  const Value columns = DeformedColumns(context, op.window);
  Shape shape = SubShape(columns->shape, 3, columns->rank());
  const Dim depth = w->shape[1] * columns->shape[2];
  const Value y =
      builder.MatMul(builder.Reshape(w, {op.groups, w->shape[0] / op.groups, depth}),
                     builder.Reshape(columns, {x->shape[0], op.groups, depth, Product(shape)}));
  shape.insert(shape.begin(), {x->shape[0], w->shape[0]});
  context.Output(AddChannelBias(builder, builder.Reshape(y, shape), context.optional_input(3)));
}

// Each pixel sums, over the taps of the block, the column that put that tap on it.
void LowerCol2Im(LoweringContext& context) {
  Builder& builder = context.builder;
  const Value columns = context.input(0);
  RequireRank(columns, 3, "the input");
  Shape shape = context.Dims(1);
  const std::vector<int64_t> block = context.PinnedInts(2);
  const Dim tap_count = ElementCount(block);
  ONNXCL_REQUIRE(tap_count > 0 && columns->shape[1] % tap_count == 0,
                 "block_shape does not divide the input's second axis");
  shape.insert(shape.begin(), {columns->shape[0], columns->shape[1] / tap_count});
  const int rank = static_cast<int>(shape.size());
  const ir::Window window = ReadWindow(context.node, builder.Full(columns->dtype, shape, 0), block);

  const Expr tap = Coordinate(rank);
  Expr column = ir::IntConstant(DType::kInt32, 0);
  Expr is_covered = ir::IntConstant(DType::kBool, 1);
  Dim column_count = 1;
  for (int i = 0; i + 2 < rank; ++i) {
    const Dim places = WindowPlaces(window, i, shape[i + 2]);
    const Expr stride = Size(window.strides[i]);
    const Expr origin = Coordinate(i + 2) + Size(window.pads_begin[i]) -
                        Unflatten(tap, ToShape(block), i) * Size(window.dilations[i]);
    is_covered =
        is_covered & (origin >= 0) & Equal(origin % stride, 0) & (origin / stride < Size(places));
    column = column * Size(places) + origin / stride;
    column_count *= places;
  }
  ONNXCL_REQUIRE(column_count == columns->shape[2], "expected ", column_count.actual(),
                 " blocks, not ", columns->shape[2].actual());
  const Expr value =
      ir::Fetch(columns, {Coordinate(0), Coordinate(1) * Size(tap_count) + tap, column});
  Shape wide = shape;
  wide.push_back(tap_count);
  const Value terms = builder.Map(columns->dtype, wide, Select(is_covered, value, 0));
  context.Output(builder.Reshape(builder.Reduce(terms, ir::Combine::kSum, {rank}), shape));
}

constexpr char kGridSampleAttributes[] =
    "align_corners mode=nearest|linear|bilinear|cubic|bicubic padding_mode=zeros|border|reflection";

}  // namespace

OpRows SamplingOps() {
  OpRows rows = RegionOps();
  rows.insert(rows.end(),
              {
                  Device("GridSample", 16, LowerGridSample, kGridSampleAttributes).Inputs(2),
                  Device("GridSample", 1, LowerGridSample, kGridSampleAttributes)
                      .Inputs(2)
                      .In(kMicrosoftDomain),
                  Device("AffineGrid", 20, LowerAffineGrid, "align_corners").Inputs(2),
                  Device("DeformConv", 19, LowerDeformConv,
                         "dilations group kernel_shape offset_group pads strides")
                      .Inputs(5),
                  Device("Col2Im", 18, LowerCol2Im, "dilations pads strides").Inputs(3),
              });
  return rows;
}

}  // namespace onnxcl::frontend
