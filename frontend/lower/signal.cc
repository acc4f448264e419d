#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "frontend/host_ops/host_ops.h"
#include "frontend/lower/common.h"
#include "frontend/lower/families.h"
#include "frontend/lower/interpolation.h"
#include "runtime/base/tensor_limits.h"

namespace onnxcl::frontend {
namespace {

using ir::Coordinate;
using ir::Size;

// Longer transforms are split, as their matrices grow with the square of the length.
constexpr int64_t kLongestDirectTransform = 1024;

// sin(2π step / period + quarters π / 2) for 0 <= step < period. The angle is folded as an integer,
// so zeros and symmetries are exact.
Expr SineOfTurn(const Expr& step, Dim period, const Expr& quarters, DType real) {
  const DType integer = step.dtype();
  const Expr half = Size(period * 2, integer);
  const Expr angle = step * 4 + Cast(quarters, integer) * Size(period, integer);
  const Expr folded = Min(angle % half, half - angle % half);
  const Expr sine = ir::Apply(ir::ExprOp::kSin,
                              {Cast(folded, real) / Size(period, real) * (std::numbers::pi / 2)});
  return Select(Equal(angle / half % 2, 0), sine, -sine);
}

// A real signal's first bin is real. If it is negative its phase is π, but PyTorch's exported atan2
// gives -π for an imaginary part of exactly 0. Except for powers of two, onnxruntime's rounding
// always gives π, and models rely on that. So there the imaginary part is this times the real one.
constexpr double kFirstBinLean = -0x1p-64;

bool LeansFirstBin(Dim length) {
  return length.is_constant() && !std::has_single_bit(static_cast<uint64_t>(length.actual()));
}

// A discrete Fourier transform of signals [rows, samples, parts], where parts is 1 for real
// numbers and 2 for complex ones. Missing samples are 0. Nothing is normalised.
class Fourier {
 public:
  Fourier(Builder& builder, DType real, bool inverse, Dim length)
      : builder_(builder),
        real_(real),
        inverse_(inverse),
        leans_first_bin_(!inverse && LeansFirstBin(length)) {}

  // Gives [rows, bins, parts].
  Value Transform(Value x, Dim length, Dim bins, int parts) {
    // Before the search for a factor, which takes longer the longer the transform.
    CheckTensorLimits(real_, {bins.actual(), parts}, builder_.graph().limits());
    x = builder_.SliceAxis(builder_.Cast(x, real_), 1, 0, std::min(x->shape[1], length));
    const int64_t factor = length <= kLongestDirectTransform ? 1 : MiddleFactor(length.Pin());
    if (factor == 1 || x->empty()) return Direct(x, length, bins, parts);
    const Value whole = Split(x, factor, length.Pin() / factor);
    return builder_.SliceAxis(builder_.SliceAxis(whole, 1, 0, bins), 2, 0, parts);
  }

 private:
  static int64_t MiddleFactor(int64_t length) {
    auto factor = static_cast<int64_t>(std::sqrt(static_cast<double>(length)));
    while (length % factor != 0) --factor;
    return factor;
  }

  // What part `from` of a number adds to part `to` of its product with the root of unity to the
  // power of `sample` * `bin`.
  Expr Twiddle(const Expr& sample, const Expr& bin, Dim length, const Expr& from, const Expr& to) {
    const DType integer = length < (1 << 15) ? DType::kInt32 : DType::kInt64;
    const Expr step = Cast(sample, integer) * Cast(bin, integer) % Size(length, integer);
    return SineOfTurn(step, length, inverse_ ? 1 + from - to : 1 + to - from, real_);
  }

  Value Direct(Value x, Dim length, Dim bins, int parts) {
    const Dim rows = x->shape[0];
    const Dim depth = x->shape[1] * x->shape[2];
    Expr factor = Twiddle(Coordinate(0), Coordinate(2), length, Coordinate(1), Coordinate(3));
    if (leans_first_bin_ && Same(x->shape[2], 1)) {
      factor = Select(Equal(Coordinate(2), 0) & Equal(Coordinate(3), 1), kFirstBinLean, factor);
    }
    const Value matrix = builder_.Map(real_, {x->shape[1], x->shape[2], bins, parts}, factor);
    const Value y = builder_.MatMul(builder_.Reshape(x, {rows, depth}),
                                    builder_.Reshape(matrix, {depth, bins * parts}));
    return builder_.Reshape(y, {rows, bins, parts});
  }

  // One step of Cooley and Tukey's algorithm, for a length of `first` * `second`.
  Value Split(Value x, Dim first, Dim second) {
    const Dim rows = x->shape[0];
    const Dim parts = x->shape[2];
    const Expr sample = Coordinate(2) * Size(second) + Coordinate(1);
    const Expr element = ir::Fetch(x, {Coordinate(0), sample, Coordinate(3)});
    Value y = builder_.Map(real_, {rows, second, first, parts},
                           Select(sample < Size(x->shape[1]), element, 0));
    y = Transform(builder_.Reshape(y, {rows * second, first, parts}), first, first, 2);
    y = builder_.SwapAxes(builder_.Reshape(y, {rows, second, first, 2}), 1, 2);
    const auto rotated = [&](int part) {
      const Expr factor =
          Twiddle(Coordinate(0), Coordinate(1), first * second, part, Coordinate(2));
      return Read(builder_.SliceAxis(y, 3, part, 1)) *
             Read(builder_.Map(real_, {first, second, 2}, factor));
    };
    y = builder_.Map(real_, rotated(0) + rotated(1));
    y = Transform(builder_.Reshape(y, {rows * first, second, 2}), second, second, 2);
    y = builder_.SwapAxes(builder_.Reshape(y, {rows, first, second, 2}), 1, 2);
    return builder_.Reshape(y, {rows, first * second, 2});
  }

  Builder& builder_;
  DType real_;
  bool inverse_;
  bool leans_first_bin_;
};

void RequireParts(Value x) {
  ONNXCL_REQUIRE(x->shape.back() == 1 || x->shape.back() == 2,
                 "the last axis must hold 1 real or 2 complex parts");
}

// Counts twice each bin of a one-sided spectrum that also stands for its mirror image.
Value FoldInMirrorImage(Builder& builder, Value spectrum, Dim length) {
  spectrum = builder.SliceAxis(spectrum, 1, 0, std::min(spectrum->shape[1], length / 2 + 1));
  const Expr is_own_image = Equal(Coordinate(1), 0) | Equal(Coordinate(1) * 2, Size(length));
  return builder.Map(RealType(spectrum->dtype),
                     Select(is_own_image, Read(spectrum), Read(spectrum) * 2));
}

void LowerDft(LoweringContext& context) {
  Builder& builder = context.builder;
  const Value x = context.input(0);
  RequireRankAtLeast(x, 2, "the input");
  RequireParts(x);
  int64_t named_axis = context.node.Int("axis", context.opset() < 20 ? 1 : -2);
  if (context.has_input(2)) named_axis = context.ScalarDim(2).Pin();
  const int axis = ir::NormalizeAxis(named_axis, x->rank());
  const int last = x->rank() - 2;
  ONNXCL_REQUIRE(axis <= last, "the last axis cannot be transformed");
  const bool inverse = context.node.Flag("inverse");
  const bool onesided = context.node.Flag("onesided");
  const bool gives_reals = inverse && onesided;
  Dim length = gives_reals ? (x->shape[axis] - 1) * 2 : x->shape[axis];
  if (context.has_input(1)) length = context.ScalarDim(1);
  ONNXCL_REQUIRE(length > 0, "the transform's length must be positive");

  Value rows = builder.SwapAxes(x, axis, last);
  Shape shape = SubShape(rows->shape, 0, last);
  rows = builder.Reshape(rows, {Product(shape), x->shape[axis], x->shape.back()});
  if (gives_reals) rows = FoldInMirrorImage(builder, rows, length);
  const DType real = RealType(x->dtype);
  const Dim bins = onesided && !inverse ? length / 2 + 1 : length;
  Value y =
      Fourier(builder, real, inverse, length).Transform(rows, length, bins, gives_reals ? 1 : 2);
  y = inverse ? builder.Map(x->dtype, Read(y) / Size(length, real)) : builder.Cast(y, x->dtype);
  shape.insert(shape.end(), {bins, y->shape[2]});
  context.Output(builder.SwapAxes(builder.Reshape(y, shape), axis, last));
}

void LowerStft(LoweringContext& context) {
  Builder& builder = context.builder;
  Value signal = context.input(0);
  // PyTorch's exporter leaves out the axis of the parts.
  if (signal->rank() == 2) signal = builder.Unsqueeze(signal, 2);
  RequireRank(signal, 3, "the signal");
  RequireParts(signal);
  const Value window = context.optional_input(2);
  const Dim step = context.ScalarDim(1);
  Dim length = window != nullptr ? window->size() : signal->shape[1];
  if (context.has_input(3)) length = context.ScalarDim(3);
  ONNXCL_REQUIRE(step > 0 && length > 0 && length <= signal->shape[1], "frames of ",
                 length.actual(), " samples every ", step.actual(), " do not fit a signal of ",
                 signal->shape[1].actual());

  const Dim batch = signal->shape[0];
  const Dim count = (signal->shape[1] - length) / step + 1;
  Expr sample =
      ir::Fetch(signal, {Coordinate(0), Coordinate(1) * Size(step) + Coordinate(2), Coordinate(3)});
  if (window != nullptr) sample = sample * Read(builder.Reshape(window, {length, 1}));
  const DType real = RealType(signal->dtype);
  Value frames = builder.Map(real, {batch, count, length, signal->shape[2]}, sample);
  frames = builder.Reshape(frames, {batch * count, length, signal->shape[2]});
  const Dim bins = context.node.Flag("onesided", true) ? length / 2 + 1 : length;
  const Value y = Fourier(builder, real, false, length).Transform(frames, length, bins, 2);
  context.Output(builder.Reshape(builder.Cast(y, signal->dtype), {batch, count, bins, 2}));
}

// The sum of coefficients[k] cos(2π k n / period).
void OutputCosineWindow(LoweringContext& context, Span<double> coefficients) {
  const DType dtype = context.node.Type("output_datatype", DType::kFloat32);
  const DType real = RealType(dtype);
  const Dim size = context.ScalarDim(0);
  const Dim period = context.node.Flag("periodic", true) ? size : size - 1;
  Expr sum = ir::FloatConstant(real, coefficients[0]);
  for (size_t k = 1; k < coefficients.size(); ++k) {
    sum = sum + coefficients[k] * SineOfTurn(Coordinate(0) * k % Size(period), period, 1, real);
  }
  context.Output(context.builder.Map(dtype, {size}, Cast(sum, dtype)));
}

void LowerHannWindow(LoweringContext& context) { OutputCosineWindow(context, {0.5, -0.5}); }
void LowerHammingWindow(LoweringContext& context) {
  if (context.opset() < 29) return OutputCosineWindow(context, {25.0 / 46, -21.0 / 46});
  OutputCosineWindow(context,
                     {context.node.Float("alpha", 0.54F), -context.node.Float("beta", 0.46F)});
}
void LowerBlackmanWindow(LoweringContext& context) {
  OutputCosineWindow(context, {0.42, -0.5, 0.08});
}

double PinnedScalar(LoweringContext& context, int index) {
  const Tensor tensor = context.Pinned(index);
  ONNXCL_REQUIRE(tensor.size() == 1, "input ", index, " must be a scalar");
  return tensor.GetDouble(0);
}

// The spectrogram bins at the corners of the triangles. These are sizes, so the host finds them.
Tensor MelCorners(LoweringContext& context, int64_t count, int64_t length) {
  const auto to_mel = [](double hertz) { return 2595 * std::log10(1 + hertz / 700); };
  const double sample_rate = PinnedScalar(context, 2);
  const double low = to_mel(PinnedScalar(context, 3));
  const double step = (to_mel(PinnedScalar(context, 4)) - low) / static_cast<double>(count);
  Tensor corners = BoundedTensor(context.node, DType::kFloat32, {count});
  for (int64_t i = 0; i < count; ++i) {
    const double hertz = 700 * (std::pow(10, (low + step * static_cast<double>(i)) / 2595) - 1);
    corners.SetDouble(i, std::floor(static_cast<double>(length + 1) * hertz / sample_rate));
  }
  return corners;
}

void LowerMelWeightMatrix(LoweringContext& context) {
  Builder& builder = context.builder;
  const int64_t bands = context.ScalarDim(0).Pin();
  const int64_t length = context.ScalarDim(1).Pin();
  constexpr int64_t kLargest = 1 << 24;
  ONNXCL_REQUIRE(bands >= 0 && bands < kLargest && length >= 0 && length < kLargest,
                 "num_mel_bins or dft_length is out of range");
  const DType dtype = context.node.Type("output_datatype", DType::kFloat32);
  const Value corners = builder.Constant(MelCorners(context, bands + 2, length));
  const auto corner = [&](int offset) {
    return Cast(Read(builder.SliceAxis(corners, 0, offset, bands)), RealType(dtype));
  };
  const Expr left = corner(0);
  const Expr peak = corner(1);
  const Expr right = corner(2);
  const Expr bin = Cast(Coordinate(0), RealType(dtype));
  const Expr slope =
      Select(bin < peak, (bin - left) / (peak - left), (right - bin) / (right - peak));
  const Expr weight = Select(Equal(bin, peak), 1, Max(slope, 0));
  context.Output(builder.Map(dtype, {length / 2 + 1, bands}, Cast(weight, dtype)));
}

}  // namespace

OpRows SignalOps() {
  return {
      Device("DFT", 17, LowerDft, "axis inverse onesided").Inputs(3),
      Device("STFT", 17, LowerStft, "onesided").Inputs(4),
      Device("HannWindow", 17, LowerHannWindow, "output_datatype periodic"),
      Device("HammingWindow", 17, LowerHammingWindow, "output_datatype periodic").Until(28),
      Device("HammingWindow", 29, LowerHammingWindow, "alpha beta output_datatype periodic"),
      Device("BlackmanWindow", 17, LowerBlackmanWindow, "output_datatype periodic"),
      Device("MelWeightMatrix", 17, LowerMelWeightMatrix, "output_datatype").Inputs(5),
  };
}

}  // namespace onnxcl::frontend
