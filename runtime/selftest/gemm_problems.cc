#include <cmath>

#include "absl/strings/str_cat.h"
#include "runtime/selftest/problem_library.h"

namespace onnxcl::selftest {
namespace {

using enum DType;
using ir::Value;

struct Types {
  const char* name;
  DType a;
  DType b;
  Precision precision = Precision::kFp32;

  bool is_quantized() const { return Bits(a) == 8; }
};

constexpr Types kF32 = {"f32", kFloat32, kFloat32};
constexpr Types kTf32 = {"tf32", kFloat32, kFloat32, Precision::kTf32};
constexpr Types kF16 = {"f16", kFloat16, kFloat16};
constexpr Types kHalfMath = {"half_math", kFloat16, kFloat16, Precision::kFp16Fast};
constexpr Types kBytes[] = {{"u8s8", kUInt8, kInt8},
                            {"s8s8", kInt8, kInt8},
                            {"u8u8", kUInt8, kUInt8},
                            {"s8u8", kInt8, kUInt8}};

enum Trait : unsigned {
  kPlain = 0,
  kTransposedA = 1U << 0,
  kTransposedB = 1U << 1,
  kVariableB = 1U << 2,
  // Bias, residual and activation, or for integers bias and requantisation.
  kFused = 1U << 3,
  // Of a's first axis in a MatMul, and last in a convolution.
  kSymbolicExtent = 1U << 4,
  kNoWeightZeroPoint = 1U << 5,
  // Runs in every type and setting, and with every candidate.
  kCentral = 1U << 6,
  kFloatOnly = 1U << 7,
  // The quick test also runs it with half arithmetic.
  kQuickInHalf = 1U << 8,
  // With kFused and floats: an activation that takes many instructions.
  kLongEpilogue = 1U << 9,
};

struct Geometry {
  const char* name;
  Extents a;
  Extents b;
  unsigned traits = kPlain;
  std::optional<ir::ConvOp> conv;

  bool Has(Trait trait) const { return (traits & trait) != 0; }
};

ir::ConvOp Sliding(Extents strides, Extents dilations, const Extents& before, const Extents& after,
                   int64_t groups = 1) {
  return {{{}, std::move(strides), std::move(dilations), ToShape(before), ToShape(after)}, groups};
}

ir::ConvOp Transposed(ir::ConvOp op) {
  op.transposed = true;
  return op;
}

std::vector<Geometry> Geometries() {
  const Extents ones = {1, 1};
  const Extents twos = {2, 2};
  const ir::ConvOp same = Sliding({}, {}, ones, ones);
  return {
      {"matmul", {133, 531}, {531, 141}, kCentral},
      {"matmul_aligned", {128, 256}, {256, 128}, kFused | kNoWeightZeroPoint},
      {"matmul_tn", {37, 45}, {45, 29}, kTransposedA | kVariableB},
      {"matmul_nt", {37, 64}, {64, 29}, kTransposedB | kVariableB | kFused},
      {"matmul_tt", {19, 33}, {33, 70}, kTransposedA | kTransposedB | kVariableB},
      {"matmul_batches", {2, 1, 17, 23}, {1, 3, 23, 9}, kVariableB},
      {"matmul_vector", {1, 301}, {301, 67}, kFused},
      {"matmul_column", {67, 3}, {3, 1}},
      {"matmul_symbolic", {35, 48}, {48, 40}, kSymbolicExtent | kFused},
      {"conv2d", {2, 48, 9, 8}, {40, 48, 3, 3}, kCentral | kFused | kQuickInHalf, same},
      {"conv2d_stem", {1, 3, 21, 19}, {18, 3, 7, 7}, kPlain, Sliding(twos, {}, {3, 3}, {3, 3})},
      {"conv2d_pointwise", {2, 32, 7, 9}, {24, 32, 1, 1}, kFused, Sliding(twos, {}, {}, {})},
      {"conv2d_groups",
       {2, 15, 11, 10},
       {21, 5, 3, 2},
       kFused,
       Sliding({2, 1}, {1, 3}, {2, 0}, {1, 3}, 3)},
      {"conv2d_symbolic",
       {1, 16, 6, 13},
       {16, 16, 3, 3},
       kSymbolicExtent | kNoWeightZeroPoint,
       same},
      {"conv2d_variable", {1, 7, 5, 6}, {9, 7, 3, 3}, kVariableB, same},
      {"conv1d", {3, 13, 41}, {11, 13, 5}, kPlain, Sliding({3}, {2}, {4}, {1})},
      {"conv3d",
       {1, 16, 4, 5, 6},
       {17, 16, 3, 3, 3},
       kFused,
       Sliding({}, {}, {1, 1, 1}, {1, 1, 1})},
      {"conv3d_groups",
       {2, 6, 5, 7, 6},
       {10, 3, 2, 3, 2},
       kPlain,
       Sliding({1, 2, 1}, {2, 1, 2}, {1, 0, 2}, {0, 1, 1}, 2)},
      {"conv3d_strided_depth",
       {2, 6, 7, 9, 4},
       {5, 6, 2, 3, 3},
       kFloatOnly | kFused,
       Sliding({2, 1, 1}, {2, 1, 1}, {1, 0, 2}, {2, 1, 0})},
      {"depthwise",
       {2, 32, 9, 11},
       {32, 1, 3, 3},
       kFused | kQuickInHalf,
       Sliding({}, {}, ones, ones, 32)},
      {"depthwise_odd",
       {1, 13, 12, 9},
       {13, 1, 5, 3},
       kPlain,
       Sliding(twos, {1, 2}, twos, ones, 13)},
      {"depthwise_wide",
       {2, 64, 34, 33},
       {64, 1, 2, 7},
       kFused | kFloatOnly,
       Sliding({}, {}, {1, 3}, {0, 3}, 64)},
      {"depthwise_long",
       {1, 12, 9, 8},
       {12, 1, 7, 7},
       kFloatOnly,
       Sliding({}, {}, {3, 3}, {3, 3}, 12)},
      {"depthwise_multiplier", {1, 5, 7, 7}, {10, 1, 3, 3}, kPlain, Sliding({}, {}, ones, ones, 5)},
      {"transposed_conv", {1, 9, 5, 6}, {9, 7, 3, 3}, kFloatOnly, Transposed(same)},
      {"transposed_conv_strided",
       {2, 10, 5, 4},
       {10, 3, 4, 3},
       kFloatOnly | kFused,
       Transposed(Sliding({2, 3}, {}, {1, 0}, ones, 2))},
      {"transposed_conv_tiling",
       {2, 16, 5, 4},
       {16, 8, 2, 3},
       kFloatOnly | kFused,
       Transposed(Sliding({2, 3}, {}, {0, 0}, {0, 0}))},
      {"transposed_conv_tiling_grouped",
       {1, 10, 3, 4},
       {10, 3, 2, 2},
       kFloatOnly | kFused,
       Transposed(Sliding(twos, {}, {0, 0}, {0, 0}, 2))},
      {"transposed_depthwise",
       {1, 8, 5, 4},
       {8, 1, 4, 4},
       kFloatOnly,
       Transposed(Sliding(twos, {}, ones, ones, 8))},
      {"matmul_row_major", {2, 70, 75}, {2, 75, 136}, kVariableB | kFused | kFloatOnly},
      {"matmul_long_epilogue", {70, 40}, {40, 101}, kFused | kLongEpilogue | kFloatOnly},
      {"conv2d_dilated",
       {3, 40, 23, 19},
       {35, 40, 2, 3},
       kFused | kFloatOnly,
       Sliding({}, {3, 2}, {4, 0}, {1, 3})},
      {"matmul_large", {3, 67, 523}, {523, 288}, kFused | kSymbolicExtent},
      {"matmul_large_row_major", {130, 75}, {75, 136}, kVariableB | kFloatOnly},
  };
}

// Few enough products for a simulator, yet deep enough that each pipeline reuses its stages.
std::vector<Geometry> SimulatorGeometries() {
  return {{"tiny_matmul", {11, 464}, {464, 13}},
          {"tiny_conv", {1, 16, 5, 3}, {8, 16, 3, 3}, kFused, Sliding({}, {}, {1, 1}, {1, 1})}};
}

Value Factor(Sketch& s, DType dtype, Shape shape, bool is_input, bool transposed) {
  if (transposed) std::swap(shape.back(), shape[shape.size() - 2]);
  Value x = is_input ? s.RandomInput(dtype, shape) : s.RandomConstant(dtype, shape);
  return transposed ? s.SwapAxes(x, -1, -2) : x;
}

Value Multiply(Sketch& s, const Geometry& geometry, const Types& types) {
  Shape shape = ToShape(geometry.a);
  if (geometry.Has(kSymbolicExtent)) {
    Dim& extent = geometry.conv ? shape.back() : shape.front();
    extent = s.Symbol(extent.actual());
  }
  Value a = Factor(s, types.a, shape, true, geometry.Has(kTransposedA));
  Value b =
      Factor(s, types.b, ToShape(geometry.b), geometry.Has(kVariableB), geometry.Has(kTransposedB));
  if (!types.is_quantized()) return geometry.conv ? s.Conv(a, b, *geometry.conv) : s.MatMul(a, b);
  Value a_zero = s.Scalar(types.a, types.a == kUInt8 ? 121 : -7);
  const Dim columns = geometry.conv ? b->shape.front() : b->shape.back();
  Value b_zero = geometry.Has(kNoWeightZeroPoint) ? nullptr : s.RandomConstant(types.b, {columns});
  return geometry.conv ? s.IntegerConv(a, b, a_zero, b_zero, *geometry.conv)
                       : s.IntegerMatMul(a, b, a_zero, b_zero);
}

Value Build(Sketch& s, const Geometry& geometry, const Types& types) {
  Value sum = Multiply(s, geometry, types);
  if (!geometry.Has(kFused)) return sum;
  const int axis = geometry.conv ? 1 : sum->rank() - 1;
  Value bias = s.AlongAxis(s.RandomConstant(sum->dtype, {sum->shape[axis]}), axis, sum->rank());
  const ir::Expr biased = ir::Read(sum) + ir::Read(bias);
  if (!types.is_quantized()) {
    Value residual = s.RandomInput(sum->dtype, sum->shape);
    const ir::Expr x = biased + ir::Read(residual);
    return s.Map(sum->dtype, geometry.Has(kLongEpilogue) ? x * ir::Apply(ir::ExprOp::kErf, {x})
                                                         : ir::Max(x, -1));
  }
  // Spreads the results over the output type, with a few saturating.
  const int64_t depth = ElementCount(geometry.b) / sum->shape[axis].actual();
  Value scale = s.Scalar(kFloat32, 150 * std::sqrt(depth));
  return s.Quantize(s.Map(kFloat32, ir::Cast(biased, kFloat32)), scale,
                    s.Scalar(types.a, types.a == kUInt8 ? 130 : 3), {});
}

Problem MakeProblem(const Geometry& geometry, const Types& types, bool is_extra) {
  return {.name = absl::StrCat(geometry.name, "/", types.name),
          .build = [=](Sketch& s) { return Build(s, geometry, types); },
          .precision = types.precision,
          .is_requantized = types.is_quantized() && geometry.Has(kFused),
          .is_extra = is_extra,
          .takes_turns = !geometry.Has(kCentral),
          .tries_settings = geometry.Has(kCentral) && geometry.conv && types.a != kFloat16,
          .tries_candidates = geometry.Has(kCentral)};
}

Problem BlockQuantized(DType dtype, DType codes, int64_t rows) {
  const auto build = [=](Sketch& s) {
    Value a = s.RandomInput(dtype, {rows, 160});
    Value b = s.RandomConstant(codes, {160, 37});
    Value scale = s.RandomConstant(dtype, {5, 37});
    return s.BlockQuantizedMatMul(a, b, scale, s.RandomConstant(codes, {5, 37}), 32);
  };
  return {absl::StrCat("matmul_blocks_", rows, "/", Name(dtype), "_", Name(codes)), build};
}

}  // namespace

std::vector<Problem> GemmProblems() {
  std::vector<Problem> problems;
  size_t turn = 0;
  for (const Geometry& geometry : Geometries()) {
    // The quick test gives each geometry one type, in turn.
    std::vector<Types> all = {kF32, kF16};
    if (!geometry.Has(kFloatOnly)) all.push_back(kBytes[turn % std::size(kBytes)]);
    const size_t quick = turn++ % all.size();
    for (size_t i = 0; i < all.size(); ++i) {
      problems.push_back(MakeProblem(geometry, all[i], i != quick && !geometry.Has(kCentral)));
    }
    problems.push_back(MakeProblem(geometry, kTf32, !geometry.Has(kCentral) || geometry.conv));
    problems.push_back(MakeProblem(geometry, kHalfMath, !geometry.Has(kQuickInHalf)));
  }
  const Geometry small = {"matmul_small", {13, 21}, {21, 11}, kVariableB};
  for (const Types& types : kBytes) problems.push_back(MakeProblem(small, types, true));
  problems.push_back(MakeProblem(small, {"i32", kInt32, kInt32}, false));
  problems.push_back(MakeProblem(small, {"i64", kInt64, kInt64}, true));
  problems.push_back(MakeProblem(small, {"bf16", kBFloat16, kBFloat16}, true));
  for (const Geometry& geometry : SimulatorGeometries()) {
    for (const Types& types : {kF32, kF16, kHalfMath, kBytes[0]}) {
      problems.push_back(MakeProblem(geometry, types, true));
      problems.back().tries_settings = geometry.conv.has_value();
    }
  }
  problems.push_back(BlockQuantized(kFloat32, kUInt4, 1));
  problems.push_back(BlockQuantized(kFloat16, kInt4, 1));
  problems.push_back(BlockQuantized(kFloat32, kInt8, 19));
  problems.back().is_extra = true;
  return problems;
}

}  // namespace onnxcl::selftest
