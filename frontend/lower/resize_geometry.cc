#include "frontend/lower/resize_geometry.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "frontend/lower/common.h"

namespace onnxcl::frontend {
namespace {

// The first convergent of the continued fraction that rounds to `scale`, so 0.6f gives 3 / 5.
Ratio SimplestRatio(float scale) {
  ONNXCL_REQUIRE(scale > 0x1p-24F && scale < 0x1p24F, "the scale ", scale, " is out of range");
  int64_t numerator = 1;
  int64_t denominator = 0;
  int64_t previous_numerator = 0;
  int64_t previous_denominator = 1;
  constexpr int64_t kUnit = int64_t{1} << 48;
  const int shift = std::max(0, std::ilogb(scale));
  int64_t divisor = kUnit >> shift;
  auto dividend = static_cast<int64_t>(static_cast<double>(scale) * static_cast<double>(divisor));
  do {
    const int64_t term = dividend / divisor;
    dividend = std::exchange(divisor, dividend % divisor);
    previous_numerator = std::exchange(numerator, term * numerator + previous_numerator);
    previous_denominator = std::exchange(denominator, term * denominator + previous_denominator);
  } while (static_cast<float>(static_cast<double>(numerator) / static_cast<double>(denominator)) !=
           scale);
  return {numerator, denominator};
}

// The floor of the float32 product, as other runtimes compute it.
Dim ScaledExtent(Dim extent, float scale, Ratio ratio) {
  const Dim product = extent * ratio.numerator;
  const int64_t denominator = ratio.denominator.actual();
  const bool is_exact = static_cast<double>(scale) * static_cast<double>(denominator) ==
                        static_cast<double>(ratio.numerator.actual());
  // Rounding can only matter when the product is whole, or closer to it than a float can tell.
  if (is_exact || (product < (1 << 22) && product % denominator != 0)) return product / denominator;
  return SaturateToInteger(scale * static_cast<float>(extent.Pin()), DType::kInt64);
}

std::vector<float> ReadScales(LoweringContext& context) {
  const SourceNode& node = context.node;
  if (node.Has("scales")) return node.Floats("scales");
  if (node.Has("height_scale")) {
    return {1, 1, node.Float("height_scale"), node.Float("width_scale")};
  }
  const int index = context.op_type() == "Resize" && context.opset() >= 11 ? 2 : 1;
  ONNXCL_REQUIRE(context.has_input(index), "needs either scales or sizes");
  const std::vector<double> scales = context.Pinned(index).ToDoubles();
  return {scales.begin(), scales.end()};
}

void ApplyScales(Span<float> scales, std::vector<ResizedAxis>& axes) {
  ONNXCL_REQUIRE(scales.size() == axes.size(), "expected ", axes.size(), " scales, not ",
                 scales.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    axes[i].scale = SimplestRatio(scales[i]);
    axes[i].to = ScaledExtent(axes[i].from, scales[i], axes[i].scale);
  }
}

void KeepAspectRatio(const std::string& policy, std::vector<ResizedAxis>& axes) {
  ONNXCL_SUPPORTED(policy == "not_larger" || policy == "not_smaller",
                   "unknown keep_aspect_ratio_policy '", policy, "'");
  const auto [smallest, largest] = std::ranges::minmax(axes, [](const auto& a, const auto& b) {
    return a.scale.numerator * b.scale.denominator < b.scale.numerator * a.scale.denominator;
  });
  const Ratio scale = policy == "not_larger" ? smallest.scale : largest.scale;
  for (ResizedAxis& axis : axes) {
    axis.scale = scale;
    axis.to = (axis.from * scale.numerator * 2 + scale.denominator) / (scale.denominator * 2);
  }
}

void ApplySizes(Span<Dim> sizes, std::vector<ResizedAxis>& axes) {
  ONNXCL_REQUIRE(sizes.size() == axes.size(), "expected ", axes.size(), " sizes, not ",
                 sizes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    ResizedAxis& axis = axes[i];
    ONNXCL_REQUIRE(sizes[i] >= 0, "a size is negative");
    axis.to = sizes[i];
    const int64_t factor = axis.to.actual() / std::max<int64_t>(axis.from.actual(), 1);
    axis.scale = Same(axis.to, axis.from * factor) ? Ratio{factor, 1} : Ratio{axis.to, axis.from};
  }
}

// Keeps the floor of every position the same.
SourceLine Reduced(SourceLine line) {
  if (!line.step.is_constant() || !line.divisor.is_constant()) return line;
  const int64_t common = std::gcd(line.step.actual(), line.divisor.actual());
  return {line.step / common, line.start / common, line.divisor / common};
}

Expr Numerator(const Expr& coordinate, Dim extent, SourceLine line) {
  const bool fits =
      extent * line.step + line.start + line.divisor * 2 < Dim(std::numeric_limits<int32_t>::max());
  const DType dtype = fits ? DType::kInt32 : DType::kInt64;
  Expr numerator = Cast(coordinate, dtype);
  if (!Same(line.step, 1)) numerator = numerator * ir::Size(line.step, dtype);
  return Same(line.start, 0) ? numerator : numerator + ir::Size(line.start, dtype);
}

}  // namespace

std::vector<ResizedAxis> ReadResizedAxes(LoweringContext& context) {
  const Value x = context.input(0);
  std::vector<int64_t> named(x->rank());
  std::iota(named.begin(), named.end(), 0);
  named = context.node.Ints("axes", named);
  ONNXCL_REQUIRE(!NormalizeAxes(named, x->rank()).empty(), "there is no axis to resize");
  std::vector<ResizedAxis> axes;
  for (const int64_t name : named) {
    const int axis = ir::NormalizeAxis(name, x->rank());
    axes.push_back({.axis = axis, .from = x->shape[axis]});
  }
  if (context.has_input(3) && !context.input(3)->empty()) {
    ApplySizes(context.Dims(3), axes);
    const std::string policy = context.node.String("keep_aspect_ratio_policy", "stretch");
    if (policy != "stretch") KeepAspectRatio(policy, axes);
  } else {
    ApplyScales(ReadScales(context), axes);
  }
  return axes;
}

SourceLine SourceOf(const ResizedAxis& axis, const std::string& transformation) {
  const auto [up, down] = axis.scale;
  const SourceLine first_element = {0, 0, 1};
  const SourceLine half_pixel = {down * 2, down - up, up * 2};
  if (transformation == "half_pixel") return half_pixel;
  if (transformation == "pytorch_half_pixel") return axis.to > 1 ? half_pixel : first_element;
  if (transformation == "half_pixel_symmetric") {
    return {down * 2, down - up + axis.from * up - axis.to * down, up * 2};
  }
  if (transformation == "tf_half_pixel_for_nn") return {down * 2, down, up * 2};
  if (transformation == "asymmetric") return {down, 0, up};
  ONNXCL_SUPPORTED(transformation == "align_corners", "unknown coordinate_transformation_mode '",
                   transformation, "'");
  return axis.to > 1 ? SourceLine{axis.from - 1, 0, axis.to - 1} : first_element;
}

Expr NearestIndex(const Expr& coordinate, Dim extent, SourceLine line,
                  const std::string& nearest_mode) {
  if (nearest_mode == "ceil") {
    line.start += line.divisor - 1;
  } else if (nearest_mode == "round_prefer_ceil") {
    line = {line.step * 2, line.start * 2 + line.divisor, line.divisor * 2};
  } else if (nearest_mode == "round_prefer_floor") {
    line = {line.step * 2, line.start * 2 + line.divisor - 1, line.divisor * 2};
  } else {
    ONNXCL_SUPPORTED(nearest_mode == "floor", "unknown nearest_mode '", nearest_mode, "'");
  }
  line = Reduced(line);
  const Expr numerator = Numerator(coordinate, extent, line);
  return Cast(numerator / ir::Size(line.divisor, numerator.dtype()), DType::kInt32);
}

SourcePosition SplitPosition(const Expr& coordinate, Dim extent, SourceLine line, DType real) {
  // One element further, so that truncating is rounding down.
  line.start += line.divisor;
  const Expr numerator = Numerator(coordinate, extent, line);
  const Expr divisor = ir::Size(line.divisor, numerator.dtype());
  return {Cast(numerator / divisor, DType::kInt32) - 1,
          Cast(numerator % divisor, real) / ir::Size(line.divisor, real)};
}

}  // namespace onnxcl::frontend
