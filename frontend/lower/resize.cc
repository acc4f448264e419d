#include <algorithm>

#include "frontend/lower/common.h"
#include "frontend/lower/families.h"
#include "frontend/lower/interpolation.h"
#include "frontend/lower/resize_geometry.h"

namespace onnxcl::frontend {
namespace {

using ir::Coordinate;
using ir::Size;

class Resizer {
 public:
  explicit Resizer(LoweringContext& context)
      : context_(context),
        node_(context.node),
        builder_(context.builder),
        x_(context.input(0)),
        real_(RealType(x_->dtype)),
        is_legacy_(context.opset() < 11),
        transformation_(node_.String("coordinate_transformation_mode",
                                     is_legacy_ ? "asymmetric" : "half_pixel")),
        crops_(transformation_ == "tf_crop_and_resize"),
        mode_(node_.String("mode", "nearest")),
        named_axes_(ReadResizedAxes(context)),
        shape_(x_->shape) {
    if (mode_ == "bilinear") mode_ = "linear";
    for (const ResizedAxis& axis : named_axes_) {
      shape_[axis.axis] = axis.to;
      if (crops_ || axis.scale.numerator != axis.scale.denominator) axes_.push_back(axis);
    }
  }

  Value Run() {
    ONNXCL_SUPPORTED(mode_ == "nearest" || mode_ == "linear" || mode_ == "cubic", "unknown mode '",
                     mode_, "'");
    if (Product(shape_) == 0) return builder_.Full(x_->dtype, shape_, 0);
    ONNXCL_REQUIRE(!x_->empty(), "cannot resize an empty tensor to ", FormatShape(shape_));
    if (axes_.empty()) return x_;
    constexpr size_t kMostAxesAtOnce = 3;
    const bool is_plain_linear =
        mode_ == "linear" && !node_.Flag("antialias") && axes_.size() <= kMostAxesAtOnce;
    Expr y = mode_ == "nearest" ? Nearest() : is_plain_linear ? Linear() : Filtered();
    if (crops_) y = Extrapolate(y);
    return builder_.Map(x_->dtype, shape_, y);
  }

 private:
  Expr Nearest() {
    std::vector<Expr> source = ir::Coordinates(x_->rank());
    for (const ResizedAxis& axis : axes_) {
      std::string mode = node_.String("nearest_mode", "round_prefer_floor");
      if (is_legacy_) mode = axis.scale.numerator < axis.scale.denominator ? "ceil" : "floor";
      Expr& index = source[axis.axis];
      index = crops_ ? RoundPosition(CropPosition(axis, index), mode)
                     : NearestIndex(index, axis.to, SourceOf(axis, transformation_), mode);
    }
    return ir::Fetch(x_, source);
  }

  static Expr RoundPosition(const Expr& position, const std::string& mode) {
    if (mode == "floor") return Cast(Floor(position), DType::kInt32);
    if (mode == "ceil") return Cast(Ceil(position), DType::kInt32);
    if (mode == "round_prefer_ceil") return Cast(Floor(position + 0.5), DType::kInt32);
    ONNXCL_SUPPORTED(mode == "round_prefer_floor", "unknown nearest_mode '", mode, "'");
    return Cast(Ceil(position - 0.5), DType::kInt32);
  }

  // Integers are truncated, as in onnxruntime.
  Expr Linear() {
    std::vector<Taps> taps = ExactTaps(ir::Coordinates(x_->rank()));
    for (const ResizedAxis& axis : axes_) {
      const SourcePosition position = Position(axis);
      taps[axis.axis] =
          LinearTaps(Tabulate(position.below, axis), Tabulate(position.fraction, axis));
    }
    return Cast(Interpolate(x_, taps), ComputeType(x_->dtype));
  }

  // One axis after another, since the filters are separable.
  Expr Filtered() {
    Value y = x_;
    for (const ResizedAxis& axis : axes_) y = FilterAxis(y, axis);
    return Cast(IsFloat(x_->dtype) ? Read(y) : Round(Read(y)), ComputeType(x_->dtype));
  }

  Value FilterAxis(Value x, const ResizedAxis& axis) {
    const bool widens = node_.Flag("antialias") && axis.scale.numerator < axis.scale.denominator;
    const Ratio scale = widens ? axis.scale : Ratio{1, 1};
    const Dim reach = CeilDiv(scale.denominator * (mode_ == "cubic" ? 2 : 1), scale.numerator);
    const Value weights = FilterWeights(axis, scale, reach);
    const Expr first = Tabulate(Position(axis).below - Size(reach - 1), axis);
    const int rank = x->rank();
    const auto term = [&](const Expr& tap, const Expr& first_index) {
      std::vector<Expr> source = ir::Coordinates(rank);
      source[axis.axis] = first_index + tap;
      return Cast(ir::Fetch(x, source), real_) * ir::Fetch(weights, {Coordinate(axis.axis), tap});
    };
    Shape shape = x->shape;
    shape[axis.axis] = axis.to;
    if (!widens) {
      Expr sum = term(ir::IntConstant(DType::kInt32, 0), first);
      for (int64_t tap = 1; tap < reach.Pin() * 2; ++tap) {
        sum = sum + term(ir::IntConstant(DType::kInt32, tap), first);
      }
      return builder_.Map(real_, shape, sum);
    }
    Shape wide = shape;
    wide.push_back(reach * 2);
    const Value terms = builder_.Map(real_, wide, term(Coordinate(rank), first));
    return builder_.Reshape(builder_.Reduce(terms, ir::Combine::kSum, {rank}), shape);
  }

  // [output position, tap], for the `reach` elements on either side of the source position.
  Value FilterWeights(const ResizedAxis& axis, Ratio scale, Dim reach) {
    const SourcePosition position = Position(axis);
    const Expr offset = Coordinate(1) - Size(reach - 1);
    const Expr distance = Abs(Cast(offset, real_) - position.fraction) *
                          Size(scale.numerator, real_) / Size(scale.denominator, real_);
    Expr weight = mode_ == "cubic" ? CubicWeight(distance, node_.Float("cubic_coeff_a", -0.75F))
                                   : Max(1 - distance, 0);
    if (node_.Flag("exclude_outside")) {
      const Expr index = position.below + offset;
      weight = Select((index >= 0) & (index < Size(axis.from)), weight, 0);
    }
    const Value weights = builder_.Map(real_, {axis.to, reach * 2}, weight);
    const Value total = builder_.Reduce(weights, ir::Combine::kSum, {1});
    return builder_.Map(real_, Read(weights) / Read(total));
  }

  // As formulas of Coordinate(0).
  SourcePosition Position(const ResizedAxis& axis) {
    if (!crops_) {
      return SplitPosition(Coordinate(0), axis.to, SourceOf(axis, transformation_), real_);
    }
    const Expr position = Clamp(CropPosition(axis, Coordinate(0)), 0, Size(axis.from - 1, real_));
    return {Cast(position, DType::kInt32), position - Floor(position)};
  }

  // Works a formula of Coordinate(0) out once for each position along the axis.
  Expr Tabulate(const Expr& formula, const ResizedAxis& axis) {
    return ir::Fetch(builder_.Map(formula.dtype(), {axis.to}, formula), {Coordinate(axis.axis)});
  }

  Expr CropPosition(const ResizedAxis& axis, const Expr& coordinate) {
    const Value roi = context_.input(1);
    const auto count = std::ssize(named_axes_);
    ONNXCL_REQUIRE(roi->rank() == 1 && roi->shape[0] == count * 2, "roi needs ", count * 2,
                   " elements");
    const auto place =
        std::ranges::find(named_axes_, axis.axis, &ResizedAxis::axis) - named_axes_.begin();
    const auto bound = [&](int64_t index) {
      return Cast(ir::Fetch(roi, {ir::IntConstant(DType::kInt32, index)}), real_) *
             Size(axis.from - 1, real_);
    };
    const Expr start = bound(place);
    const Expr end = bound(place + count);
    if (axis.to == 1) return (start + end) * 0.5;
    // The last position is `end` exactly, or rounding could push it outside the input.
    return Select(Equal(coordinate, Size(axis.to - 1)), end,
                  start + Cast(coordinate, real_) * (end - start) / Size(axis.to - 1, real_));
  }

  Expr Extrapolate(Expr y) {
    const Expr outside =
        Cast(ir::FloatConstant(real_, node_.Float("extrapolation_value", 0)), y.dtype());
    for (const ResizedAxis& axis : axes_) {
      const Expr position = CropPosition(axis, Coordinate(axis.axis));
      y = Select((position >= 0) & (position <= Size(axis.from - 1, real_)), y, outside);
    }
    return y;
  }

  LoweringContext& context_;
  const SourceNode& node_;
  Builder& builder_;
  Value x_;
  DType real_;
  bool is_legacy_;
  std::string transformation_;
  bool crops_;
  std::string mode_;
  std::vector<ResizedAxis> named_axes_;
  // Those that change.
  std::vector<ResizedAxis> axes_;
  Shape shape_;
};

void LowerResize(LoweringContext& context) { context.Output(Resizer(context).Run()); }

}  // namespace

OpRows ResizeOps() {
  return {
      Device("Resize", 10, LowerResize,
             "mode=nearest|linear|bilinear|cubic antialias axes cubic_coeff_a exclude_outside "
             "coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|"
             "align_corners|asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize "
             "extrapolation_value keep_aspect_ratio_policy=stretch|not_larger|not_smaller "
             "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil")
          .Inputs(4),
      Device("Upsample", 1, LowerResize,
             "mode=nearest|linear|bilinear|cubic scales height_scale width_scale")
          .Inputs(2)
          .Until(10),
  };
}

}  // namespace onnxcl::frontend
