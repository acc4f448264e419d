#include <cmath>

#include "absl/strings/str_cat.h"
#include "runtime/selftest/problem_library.h"

namespace onnxcl::selftest {
namespace {

using enum DType;
using ir::Read;
using ir::Value;

struct Types {
  const char* name;
  DType x;
  DType weights;
  Precision precision = Precision::kFp32;
  bool has_weight_zero = false;
};

constexpr Types kF32 = {"f32", kFloat32, kFloat32};
constexpr Types kF16 = {"f16", kFloat16, kFloat16};
constexpr Types kFast = {"f16fast", kFloat16, kFloat16, Precision::kFp16Fast};
constexpr Types kU8S8 = {"u8s8", kUInt8, kInt8};
constexpr Types kS8S8 = {"s8s8", kInt8, kInt8};
constexpr Types kU8U8 = {"u8u8", kUInt8, kUInt8, Precision::kFp32, true};
constexpr Types kS8U8 = {"s8u8", kInt8, kUInt8, Precision::kFp32, true};

// A node's result lies channels-last in the arena, where an image can be laid over it.
Value Activations(Sketch& s, DType dtype, const Shape& shape) {
  return s.Map(dtype, ir::Max(Read(s.RandomInput(dtype, shape)), IsFloat(dtype) ? -0.75 : 2));
}

// With bias and clamp, or requantised.
Value Layer(Sketch& s, const Types& types, Value x, const Extents& filters, ir::ConvOp op = {}) {
  Value w = s.RandomConstant(types.weights, ToShape(filters));
  const auto bias = [&](DType dtype) {
    return Read(s.AlongAxis(s.RandomConstant(dtype, {filters[0]}), 1, x->rank()));
  };
  if (IsFloat(types.x)) {
    Value sum = s.Conv(x, w, op);
    return s.Map(types.x, ir::Max(Read(sum) + bias(types.x), -1));
  }
  Value zero = s.Scalar(types.x, types.x == kUInt8 ? 121 : -7);
  Value w_zero = types.has_weight_zero ? s.RandomConstant(types.weights, {filters[0]}) : nullptr;
  Value sum = s.IntegerConv(x, w, zero, w_zero, op);
  // A power of two, so that no tie rounds otherwise and spreads through the next layer.
  const double scale = std::exp2(std::round(std::log2(ElementCount(filters) / filters[0]) / 2) + 7);
  Value biased = s.Map(kFloat32, ir::Cast(Read(sum) + bias(kInt32), kFloat32));
  return s.Quantize(biased, s.Scalar(kFloat32, scale), zero, {});
}

struct Pair {
  Extents input;
  Extents window;
  int64_t stride;
  int64_t columns;
  bool has_symbolic_height = false;
};

Value DepthwiseThenPointwise(Sketch& s, const Types& types, const Pair& pair) {
  Shape shape = ToShape(pair.input);
  if (pair.has_symbolic_height) shape[2] = s.Symbol(pair.input[2]);
  const int64_t channels = pair.input[1];
  const size_t axes = pair.window.size();
  Extents filters = {channels, 1};
  filters.insert(filters.end(), pair.window.begin(), pair.window.end());
  const ir::ConvOp depthwise = {
      {{}, Extents(axes, pair.stride), {}, Shape(axes, 1), Shape(axes, 1)}, channels};
  Value x = Layer(s, types, Activations(s, types.x, shape), filters, depthwise);
  filters = {pair.columns, channels};
  filters.resize(axes + 2, 1);
  return Layer(s, types, x, filters);
}

Value SqueezeAndExcite(Sketch& s, const Types& types, const Extents& input, int64_t hidden,
                       int64_t columns) {
  const int64_t channels = input[1];
  Value x = Activations(s, types.x, ToShape(input));
  Value units = Layer(s, types, s.Mean(x, {2, 3}), {hidden, channels, 1, 1});
  Value gate = Layer(s, types, units, {channels, hidden, 1, 1});
  Value scaled = s.Map(types.x, Read(x) * Read(s.Map(types.x, ir::Sigmoid(Read(gate)))));
  return Layer(s, types, scaled, {columns, channels, 1, 1});
}

// The quick test has only the first `quick` types.
void Add(std::vector<Problem>& problems, const char* name, const std::vector<Types>& all,
         size_t quick, const std::function<Value(Sketch&, const Types&)>& build) {
  for (size_t i = 0; i < all.size(); ++i) {
    problems.push_back({.name = absl::StrCat(name, "/", all[i].name),
                        .build = [build, types = all[i]](Sketch& s) { return build(s, types); },
                        .precision = all[i].precision,
                        .is_requantized = !IsFloat(all[i].x),
                        .is_extra = i >= quick,
                        .takes_turns = true});
  }
}

}  // namespace

std::vector<Problem> FusedProblems() {
  std::vector<Problem> problems;
  const auto add = [&](const char* name, const std::vector<Types>& all, size_t quick, Pair pair) {
    Add(problems, name, all, quick,
        [pair](Sketch& s, const Types& types) { return DepthwiseThenPointwise(s, types, pair); });
  };
  add("fused_pair", {kF32, kF16, kFast, kU8S8, kS8U8}, 1, {{2, 48, 9, 10}, {3, 3}, 1, 24});
  problems.front().tries_candidates = true;
  add("fused_pair_odd", {kU8U8, kF32, kF16, kFast, kS8S8}, 1, {{1, 20, 13, 11}, {5, 3}, 2, 7});
  add("fused_pair_deep", {kFast, kF32, kU8S8}, 0, {{1, 400, 3, 4}, {3, 3}, 1, 132});
  add("fused_pair_symbolic", {kF16}, 0, {{1, 8, 37, 6}, {3, 3}, 1, 8, true});
  add("fused_pair_1d", {kF32}, 0, {{3, 12, 21}, {7}, 1, 5});
  add("fused_pair_3d", {kF32}, 0, {{1, 8, 3, 5, 4}, {3, 3, 3}, 1, 12});
  Add(problems, "pointwise_in_arena", {kF32, kF16, kFast}, 0, [](Sketch& s, const Types& types) {
    return Layer(s, types, Activations(s, types.x, {2, 48, 5, 7}), {20, 48, 1, 1});
  });
  Add(problems, "fused_gate", {kF32, kF16, kFast}, 1, [](Sketch& s, const Types& types) {
    return SqueezeAndExcite(s, types, {2, 24, 7, 6}, 6, 16);
  });
  problems.end()[-3].tries_candidates = true;
  Add(problems, "fused_gate_odd", {kF32}, 0, [](Sketch& s, const Types& types) {
    return SqueezeAndExcite(s, types, {1, 1031, 2, 3}, 9, 4);
  });
  return problems;
}

}  // namespace onnxcl::selftest
