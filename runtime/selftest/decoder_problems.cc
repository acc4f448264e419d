// What a decoder's layers are made of: attention over a range of keys, and products of few rows or
// of block-quantized weights, each with the neighbours that its kernel takes in.

#include "absl/strings/str_cat.h"
#include "runtime/selftest/problem_library.h"

namespace onnxcl::selftest {
namespace {

using enum DType;
using ir::Coordinate;
using ir::Expr;
using ir::Read;
using ir::Value;

struct RangedAttention {
  const char* name;
  int64_t head_size;
  // Query heads for each of the 2 key heads.
  int64_t group;
  int64_t queries;
  int64_t keys;
  int64_t window = 1 << 20;
  bool has_sink = false;
};

// The second sequence is shorter by half, or so short that its first queries see nothing.
Value Attend(Sketch& s, DType t, const RangedAttention& sizes) {
  const int64_t size = sizes.head_size;
  Value q = s.RandomInput(t, {2, sizes.queries, 2, sizes.group, size});
  q = s.Transpose(s.Map(t, Read(q) * Read(s.RandomInput(t, {size}))), {0, 2, 3, 1, 4});
  const auto cache = [&] { return s.RandomInput(t, {2, 2, 1, sizes.keys, size}); };
  Value k = s.SwapAxes(cache(), -1, -2);
  Value lengths =
      s.GivenInput(Tensor::FromInts(kInt32, {2, 1, 1, 1, 1}, {sizes.keys, sizes.keys / 2}));
  const Expr end = Read(lengths) + Coordinate(3) + (1 - sizes.queries);
  Value range = s.Map(kInt32, {2, 1, 1, sizes.queries, 2},
                      ir::Select(ir::Equal(Coordinate(4), 0), end - sizes.window, end));
  Value sink = sizes.has_sink ? s.RandomInput(t, {2, sizes.group, 1, 1}) : nullptr;
  return s.Attention(q, k, cache(), ir::Result(kFloat32) * 0.5, range, sink, true);
}

struct Projection {
  const char* name;
  DType dtype;
  // Of the weights; `dtype` for plain floats.
  DType codes;
  int64_t rows;
  int64_t channels;
  int64_t columns;
  bool has_zeros = false;
  // A norm, two products and a gate.
  bool is_gated = false;
  int64_t block = 32;
};

Value Project(Sketch& s, const Projection& p) {
  const auto multiply = [&](Value x) {
    Value weights = s.RandomConstant(p.codes, {p.channels, p.columns});
    if (p.codes == p.dtype) return s.MatMul(x, weights);
    const Shape blocks = {CeilDiv(p.channels, p.block), p.columns};
    const double levels = 1 << (Bits(p.codes) - 1);
    Value scale = s.Map(p.dtype, Read(s.RandomConstant(p.dtype, blocks)) / levels);
    Value zero = p.has_zeros ? s.RandomConstant(p.codes, blocks)
                             : s.Scalar(kFloat32, IsSignedInteger(p.codes) ? 0 : levels);
    return s.BlockQuantizedMatMul(x, weights, scale, zero, p.block);
  };
  Value x = s.RandomInput(p.dtype, {p.rows, p.channels});
  if (!p.is_gated) {
    return s.Map(p.dtype, Read(multiply(x)) + Read(s.RandomInput(p.dtype, {p.rows, p.columns})));
  }
  // Gains that keep the sums near 1, where rounding them to half costs little.
  Value gain = s.Map(p.dtype, Read(s.RandomConstant(p.dtype, {p.channels})) * 0.0625);
  x = s.Map(p.dtype, Read(s.Norm(x, {1}, 1e-2F, false)) * Read(gain));
  const Expr gate = Read(multiply(x));
  Value activation = s.Map(p.dtype, gate * ir::Sigmoid(gate));
  return s.Map(p.dtype, Read(activation) * Read(multiply(x)));
}

}  // namespace

std::vector<Problem> DecoderProblems() {
  constexpr RangedAttention kAttentions[] = {
      {"decoding", 64, 4, 1, 700},
      {"prompt_window", 32, 2, 75, 90, 20},
      {"decoding_sink", 80, 7, 1, 300, 290, true},
      {"decoding_few", 128, 3, 3, 140},
      {"prompt_sink", 256, 1, 37, 70, 1 << 20, true},
      {"decoding_wide", 256, 8, 1, 150},
  };
  constexpr Projection kProjections[] = {
      {"gated", kFloat16, kUInt4, 1, 1056, 44, false, true},
      {"prompt", kFloat16, kUInt4, 70, 200, 83},
      {"gated", kFloat32, kFloat32, 3, 136, 21, false, true},
      {"gated", kFloat16, kFloat16, 1, 512, 64, false, true},
      {"gated", kFloat32, kInt8, 2, 256, 35, true, true, 16},
      {"long", kFloat16, kUInt8, 6, 9000, 18, true},
      {"prompt", kFloat32, kInt4, 70, 136, 83, true, false, 128},
      {"prompt", kFloat16, kUInt8, 45, 160, 70, true},
      {"few", kFloat16, kUInt8, 4, 1184, 37, true},
      {"few", kFloat16, kFloat16, 3, 4104, 19},
      {"gated", kFloat16, kInt4, 2, 640, 35, true, true, 64},
      {"odd_blocks", kFloat32, kUInt4, 2, 75, 19, true, false, 20},
  };
  // The quick self-test has the first two of each.
  constexpr size_t kQuick = 2;
  std::vector<Problem> problems;
  for (const RangedAttention& sizes : kAttentions) {
    const size_t index = &sizes - kAttentions;
    for (const DType t : {kFloat16, kFloat32}) {
      problems.push_back({.name = absl::StrCat("decoder_attention_", sizes.name, "/", Name(t)),
                          .build = [=](Sketch& s) { return Attend(s, t, sizes); },
                          .is_extra = index >= kQuick || t == kFloat32,
                          .tries_settings = index == 0,
                          .tries_candidates = index == 0 && t == kFloat16});
    }
  }
  for (const Projection& p : kProjections) {
    const size_t index = &p - kProjections;
    problems.push_back(
        {.name = absl::StrCat("decoder_product_", p.name, "/", Name(p.dtype), "_", Name(p.codes)),
         .build = [=](Sketch& s) { return Project(s, p); },
         .is_extra = index >= kQuick,
         .tries_candidates = index == 0});
    if (p.dtype != kFloat16) continue;
    problems.push_back(
        {.name = absl::StrCat("decoder_product_", p.name, "/half_math_", Name(p.codes)),
         .build = [=](Sketch& s) { return Project(s, p); },
         .precision = Precision::kFp16Fast,
         .is_extra = true});
  }
  return problems;
}

}  // namespace onnxcl::selftest
