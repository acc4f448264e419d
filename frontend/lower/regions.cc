#include <algorithm>
#include <array>
#include <limits>

#include "frontend/lower/common.h"
#include "frontend/lower/interpolation.h"
#include "frontend/lower/sampling.h"

// Pooling over regions of interest, as a Reduce over [region, channel, row, column, sample row,
// sample column]. The most samples that any bin needs depends on the data, so a first stage finds
// it, and bins that need fewer mask the rest.
namespace onnxcl::frontend {
namespace {

using ir::Combine;
using ir::Coordinate;
using ir::Size;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// 0 is vertical and 1 horizontal.
constexpr std::array<int, 2> kDirections = {0, 1};

void RequireRegions(LoweringContext& context, int columns) {
  RequireRank(context.input(0), 4, "the input");
  RequireRank(context.input(1), 2, "rois");
  ONNXCL_REQUIRE(context.input(1)->shape[1] == columns, "rois must have ", columns, " columns");
}

// `count` is a formula of the region, Coordinate(0).
Value Largest(LoweringContext& context, const Expr& count) {
  const Value counts = context.builder.Map(DType::kInt32, {context.input(1)->shape[0]}, count);
  return context.builder.Reduce(counts, Combine::kMax, {0});
}

Value CombineSamples(LoweringContext& context, Span<int64_t> bins, const Expr& sample,
                     Combine combine) {
  Builder& builder = context.builder;
  const Shape shape = {context.input(1)->shape[0], context.input(0)->shape[1], bins[0], bins[1]};
  Shape wide = shape;
  for (const int direction : kDirections) {
    wide.push_back(std::max(context.StagedCount(direction), Dim(1)));
  }
  return builder.Reshape(builder.Reduce(builder.Map(sample.dtype(), wide, sample), combine, {4, 5}),
                         shape);
}

Expr ImageOf(LoweringContext& context, const Expr& index) {
  const Expr image = Cast(index, DType::kInt64);
  const Expr count = Size(context.input(0)->shape[0], DType::kInt64);
  return Cast(Check((image >= 0) & (image < count), image), DType::kInt32);
}

// One direction of a RoiAlign's region.
struct AlignedSide {
  Expr start;
  Expr bin_size;
  Expr samples;
};

std::array<int64_t, 2> AlignedBins(const SourceNode& node) {
  return {node.Int("output_height", 1), node.Int("output_width", 1)};
}

AlignedSide ReadAlignedSide(LoweringContext& context, int direction) {
  const SourceNode& node = context.node;
  const std::string transformation = node.String(
      "coordinate_transformation_mode", context.opset() < 16 ? "output_half_pixel" : "half_pixel");
  const bool half_pixel = transformation == "half_pixel";
  ONNXCL_SUPPORTED(half_pixel || transformation == "output_half_pixel",
                   "unknown coordinate_transformation_mode '", transformation, "'");
  const auto corner = [&](int column) {
    return ir::Fetch(context.input(1), {Coordinate(0), column}) * node.Float("spatial_scale", 1) -
           (half_pixel ? 0.5 : 0.0);
  };
  const Expr start = corner(1 - direction);
  Expr size = corner(3 - direction) - start;
  if (!half_pixel) size = Max(size, 1);
  const Expr bins = Size(AlignedBins(node)[direction], size.dtype());
  const int64_t ratio = node.Int("sampling_ratio", 0);
  if (ratio > 0) return {start, size / bins, Size(ratio)};
  // The ceiling of size / bins, even if the division is slightly off.
  const Expr nearest = Round(size / bins);
  return {start, size / bins,
          Cast(Select(nearest * bins < size, nearest + 1, nearest), DType::kInt32)};
}

void CountAlignedSamples(LoweringContext& context) {
  RequireRegions(context, 4);
  const int64_t ratio = context.node.Int("sampling_ratio", 0);
  for (const int direction : kDirections) {
    context.Output(direction, ratio > 0
                                  ? context.builder.FromDims({ratio})
                                  : Largest(context, ReadAlignedSide(context, direction).samples));
  }
}

Taps AlignedTaps(const AlignedSide& side, int direction, Dim extent) {
  const DType real = side.start.dtype();
  const Expr position =
      side.start + Cast(Coordinate(2 + direction), real) * side.bin_size +
      (Cast(Coordinate(4 + direction), real) + 0.5) * side.bin_size / Cast(side.samples, real);
  const Expr clamped = Clamp(position, 0, Size(extent - 1, real));
  Taps taps = LinearTaps(Cast(clamped, DType::kInt32), clamped - Floor(clamped));
  for (Tap& tap : taps) tap.inside = (position >= -1) & (position <= Size(extent, real));
  return taps;
}

// ONNX's max mode takes the largest of the four weighted neighbours, not of their sum.
Expr LargestTerm(Value x, Span<Taps> taps) {
  Expr largest;
  for (const Tap& row : taps[2]) {
    for (const Tap& column : taps[3]) {
      const Expr term = Interpolate(x, {taps[0], taps[1], Taps{row}, Taps{column}});
      largest = largest.empty() ? term : Max(largest, term);
    }
  }
  return largest;
}

void LowerRoiAlign(LoweringContext& context) {
  const Value x = context.input(0);
  const Value images = context.input(2);
  ONNXCL_REQUIRE(images->shape == Shape{context.input(1)->shape[0]},
                 "batch_indices needs one element for each region");
  const std::string mode = context.node.String("mode", "avg");
  ONNXCL_SUPPORTED(mode == "avg" || mode == "max", "unknown mode '", mode, "'");
  const AlignedSide rows = ReadAlignedSide(context, 0);
  const AlignedSide columns = ReadAlignedSide(context, 1);
  std::vector<Taps> taps =
      ExactTaps({ImageOf(context, ir::Fetch(images, {Coordinate(0)})), Coordinate(1)});
  taps.push_back(AlignedTaps(rows, 0, x->shape[2]));
  taps.push_back(AlignedTaps(columns, 1, x->shape[3]));
  const Expr is_needed = (Coordinate(4) < rows.samples) & (Coordinate(5) < columns.samples);
  const auto bins = AlignedBins(context.node);
  Expr y;
  if (mode == "avg") {
    const Expr sample = Select(is_needed, Interpolate(x, taps), 0);
    y = Read(CombineSamples(context, bins, sample, Combine::kSum));
    y = y / Cast(rows.samples * columns.samples, y.dtype());
  } else {
    const Expr sample = Select(is_needed, LargestTerm(x, taps), -kInfinity);
    y = Read(CombineSamples(context, bins, sample, Combine::kMax));
  }
  context.Output(
      context.builder.Map(x->dtype, Select((rows.samples > 0) & (columns.samples > 0), y, 0)));
}

// One direction of a MaxRoiPool's region, in whole pixels.
struct PixelSide {
  Expr start;
  Expr size;
  Expr bins;
  Expr extent;

  Expr Begin(const Expr& bin) const { return Clamp(start + bin * size / bins, 0, extent); }
  Expr End(const Expr& bin) const {
    return Clamp(start + ((bin + 1) * size + bins - 1) / bins, 0, extent);
  }
};

PixelSide ReadPixelSide(LoweringContext& context, int direction) {
  const std::vector<int64_t> bins = context.node.Ints("pooled_shape");
  ONNXCL_REQUIRE(bins.size() == 2, "pooled_shape needs 2 elements");
  const auto corner = [&](int column) {
    const Expr scaled = ir::Fetch(context.input(1), {Coordinate(0), column}) *
                        context.node.Float("spatial_scale", 1);
    return Cast(scaled + Select(scaled < 0, -0.5, 0.5), DType::kInt32);
  };
  const Expr start = corner(2 - direction);
  return {start, Max(corner(4 - direction) - start + 1, 1), Size(bins[direction]),
          Size(context.input(0)->shape[2 + direction])};
}

void CountPixels(LoweringContext& context) {
  RequireRegions(context, 5);
  for (const int direction : kDirections) {
    const PixelSide side = ReadPixelSide(context, direction);
    context.Output(direction, Largest(context, Min(side.size / side.bins + 2, side.extent)));
  }
}

void LowerMaxRoiPool(LoweringContext& context) {
  const Value x = context.input(0);
  const PixelSide rows = ReadPixelSide(context, 0);
  const PixelSide columns = ReadPixelSide(context, 1);
  const Expr top = rows.Begin(Coordinate(2));
  const Expr bottom = rows.End(Coordinate(2));
  const Expr left = columns.Begin(Coordinate(3));
  const Expr right = columns.End(Coordinate(3));
  const Expr row = top + Coordinate(4);
  const Expr column = left + Coordinate(5);
  const Expr image = ImageOf(context, ir::Fetch(context.input(1), {Coordinate(0), 0}));
  const Expr sample = Select((row < bottom) & (column < right),
                             ir::Fetch(x, {image, Coordinate(1), row, column}), -kInfinity);
  const Value y = CombineSamples(context, context.node.Ints("pooled_shape"), sample, Combine::kMax);
  context.Output(
      context.builder.Map(x->dtype, Select((top < bottom) & (left < right), Read(y), 0)));
}

}  // namespace

OpRows RegionOps() {
  return {
      TwoStages("RoiAlign", 10, CountAlignedSamples, 2, LowerRoiAlign,
                "coordinate_transformation_mode=half_pixel|output_half_pixel mode=avg|max "
                "output_height output_width sampling_ratio "
                "spatial_scale")
          .Inputs(3),
      TwoStages("MaxRoiPool", 1, CountPixels, 2, LowerMaxRoiPool, "pooled_shape spatial_scale")
          .Inputs(2),
  };
}

}  // namespace onnxcl::frontend
