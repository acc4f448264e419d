// Products in registers: MatMul, and indirect and direct convolution.

#include "ops/cl/gemm/native.h"

#include <algorithm>

#include "ops/cl/elementwise/map.h"
#include "ops/cl/gemm/default_blocks.h"
#include "ops/cl/gemm/dot.h"

namespace onnxcl::ops {
namespace {

enum class Rows { kDense, kIndirect, kDirect };

constexpr const char* VariantName(Rows rows, bool integer) {
  if (rows == Rows::kDense) return integer ? "native_quantized" : "native_float";
  if (rows == Rows::kDirect) return integer ? "direct_conv_quantized" : "direct_conv_float";
  return integer ? "indirect_conv_quantized" : "indirect_conv_float";
}

bool Serves(Rows rows, bool integer, const Gemm& gemm) {
  return integer == IsInteger(gemm.a.dtype) &&
         (rows == Rows::kDense
              ? !gemm.window
              : gemm.window && (rows == Rows::kIndirect || AllowsDirectRows(gemm)));
}

bool PrefersPacked(const EmitContext& context, const Gemm& gemm) {
  if (gemm.b.is_constant || !AllowsRightInPlace(gemm)) return true;
  if (gemm.b_is_tied) return false;
  // The copy pays once several blocks of rows would each transpose b.
  constexpr int64_t kFewestRows = 16;
  return !context.policy().gemm.transposes_in_registers && RightRunsAlongChannels(gemm) &&
         SizeOrLarge(gemm.rows()) >= kFewestRows && !Same(gemm.columns(), 1);
}

bool IsLegal(const EmitContext& context, const Gemm& gemm, const Choice& choice) {
  const Blocks blocks = BlocksOf(choice);
  const int dot = choice.parameters.contains("dot") ? choice["dot"] : kPlain;
  return blocks.m0 >= 1 && blocks.m0 <= 8 &&
         (IsBlockSide(blocks.n0) || IsOneOf(blocks.n0, {24, 32})) && IsBlockSide(blocks.k0) &&
         context.GroupSize(choice["group"]) == choice["group"] &&
         (choice["packed"] != 0 || AllowsRightInPlace(gemm)) &&
         (dot == kPlain || blocks.k0 % 4 == 0) && AllowsDot(context, gemm, dot);
}

std::optional<Choice> CompleteNative(const EmitContext& context, const Gemm& gemm, const char* name,
                                     const Choice& given) {
  const auto [blocks, image] = DefaultsForNative(context, gemm);
  Choice defaults{name,
                  {{"m0", blocks.m0},
                   {"n0", blocks.n0},
                   {"k0", blocks.k0},
                   {"group", context.GroupSize(context.policy().gemm.group_size)},
                   {"packed", PrefersPacked(context, gemm) ? 1 : 0}}};
  const auto given_or = [&](const char* parameter, int otherwise) {
    return given.parameters.contains(parameter) ? given[parameter] : otherwise;
  };
  const bool k0_is_quads = given_or("k0", 4) % 4 == 0;
  defaults.parameters["image"] = image ? 1 : 0;
  if (IsInteger(gemm.a.dtype)) {
    defaults.parameters["dot"] = k0_is_quads ? PreferredDot(context, gemm) : kPlain;
    if (given_or("dot", defaults["dot"]) != 0) defaults.parameters["k0"] = std::max(blocks.k0, 4);
  }
  std::optional<Choice> choice = Overridden(defaults, given);
  if (!choice || !IsLegal(context, gemm, *choice)) return std::nullopt;
  if ((*choice)["packed"] == 0 || !AllowsImage(context, gemm, (*choice)["n0"])) {
    choice->parameters["image"] = 0;
  }
  return choice;
}

std::vector<Choice> NativeCandidates(const EmitContext& context, const Gemm& gemm,
                                     const char* name) {
  std::vector<Choice> choices = {{name}};
  const auto vary = [&](const char* parameter, std::initializer_list<int> values) {
    for (const int value : values) choices.push_back({name, {{parameter, value}}});
  };
  for (const Parameters& parameters : context.policy().gemm.block_candidates) {
    choices.push_back({name, parameters});
  }
  vary("packed", {0, 1});
  vary("dot", {kPlain});
  for (const int dot : TargetDots(context, gemm)) vary("dot", {dot});
  return choices;
}

// How many blocks of rows meet one block of columns before the next. Either all of b or a
// band of `a` should stay in the cache.
Dim BandBlocks(const EmitContext& context, const Gemm& gemm, int m0) {
  // Shorter bands read b too often, and longer ones are too few to share between the cores.
  constexpr int64_t kShortestBand = 12;
  constexpr int64_t kLongestBand = 48;
  const int64_t cached_bytes = context.policy().gemm.band_cache_bytes;
  const int64_t run_bytes = std::max<int64_t>(ByteSize(gemm.a.dtype, gemm.channels().nominal()), 1);
  if (cached_bytes == 0 || run_bytes * gemm.taps() * gemm.columns().nominal() <= cached_bytes) {
    return 1;
  }
  // Neighbouring rows share most of their taps.
  const int64_t row_bytes = run_bytes * (gemm.taps() > 9 ? 4 : gemm.taps() > 1 ? 2 : 1);
  const int64_t most =
      std::clamp<int64_t>(cached_bytes / (row_bytes * m0), kShortestBand, kLongestBand);
  if (!gemm.rows().is_constant()) return most;
  const Dim blocks = std::max<int64_t>(CeilDiv(gemm.rows(), m0).hint(), 1);
  return CeilDiv(blocks, CeilDiv(blocks, most));
}

// An image's three planes are copied into pixels anyway. A fourth channel of zeros makes each pixel
// one aligned load instead of three.
bool PadsPixels(const EmitContext& context, const Gemm& gemm, int k0) {
  return context.policy().coalesces_loads && gemm.window && gemm.b.is_constant && k0 >= 3 &&
         Same(gemm.channels(), 3) && !Same(gemm.a.strides.back(), 1);
}

// Whether `k0` narrow channels share registers, as they do when they come in one aligned load.
bool LoadsWholeRuns(const Gemm& gemm, int k0) {
  const bool is_copied = gemm.window && !Same(gemm.a.strides.back(), 1);
  return gemm.channels().IsMultipleOf(k0) &&
         (is_copied || planner::IsAlignedAlong(gemm.a, gemm.a.rank() - 1, k0));
}

Gemm WithFourChannels(const EmitContext& context, Gemm gemm) {
  Shape a_shape = gemm.a.shape;
  Shape b_shape = gemm.b.shape;
  a_shape.back() = b_shape.end()[-2] = 4;
  gemm.a = Pack(context, gemm.a, gemm.a.dtype, a_shape, gemm.batch_rank);
  gemm.b = Pack(context, gemm.b, gemm.b.dtype, b_shape, gemm.batch_rank);
  return gemm;
}

void EmitNative(const EmitContext& context, const Gemm& given, const Choice& choice,
                bool indirect) {
  const bool pads = PadsPixels(context, given, choice["k0"]);
  const Gemm gemm = pads ? WithFourChannels(context, given) : given;
  // That take a register each. More of them for every row would leave no registers for the sums.
  constexpr int kMostWideChannels = 4;
  // Steps of one channel are short enough to repay unrolling.
  constexpr int kUnrolledChannels = 4;
  const int dot = IsInteger(gemm.a.dtype) ? choice["dot"] : kPlain;
  Blocks blocks = BlocksOf(choice);
  const bool is_narrow = dot != kPlain || gemm.numerics.is_half();
  if (!is_narrow || !LoadsWholeRuns(gemm, blocks.k0)) {
    blocks.k0 = std::min(blocks.k0, kMostWideChannels);
  }
  if (pads) blocks.k0 = 4;
  const RightLayout packed = dot == kPlain ? RightLayout::kPanels : RightLayout::kQuads;

  Kernel kernel = RegisterKernel(context, "gemm/native", gemm, blocks, indirect);
  DefineArithmetic(kernel, gemm, blocks, gemm.numerics);
  AddRight(context, kernel, gemm, blocks, choice["packed"] != 0 ? packed : RightLayout::kInPlace,
           choice["image"] != 0);
  const int64_t stretch_taps =
      ir::kLongestHalfSum / std::max<int64_t>(SizeOrLarge(gemm.channels()), 1);
  kernel.Define("STRETCH_TAPS",
                SettlesHalves(gemm.numerics) ? std::max<int64_t>(stretch_taps, 1) : 1);
  kernel.Define("UNROLLED_STEPS",
                blocks.k0 == 1 ? kUnrolledChannels : std::max(choice["k0"] / blocks.k0, 1));
  DefineDot(context, kernel, gemm.a.dtype, gemm.b.dtype, dot, context.policy().gemm.dots_mix_signs);
  const Dim band_blocks = BandBlocks(context, gemm, blocks.m0);
  const Dim bands = CeilDiv(CeilDiv(gemm.rows(), blocks.m0), band_blocks);
  const Dim column_blocks = CeilDiv(gemm.columns(), blocks.n0);
  const Dim items = gemm.batches() * bands * column_blocks * band_blocks;
  kernel.Divisor("band_blocks", band_blocks);
  kernel.Divisor("column_blocks", column_blocks);
  kernel.Divisor("bands", bands);
  kernel.Int("items", items);
  kernel.set_flops(gemm.batches() * gemm.rows() * gemm.columns() * given.channels() *
                   (2 * gemm.taps()));
  kernel.Launch(choice, CeilDiv(items, choice["group"]), choice["group"]);
}

template <Rows rows, bool integer>
constexpr GemmVariant Variant() {
  constexpr const char* kName = VariantName(rows, integer);
  return {
      kName,
      [](const EmitContext& context, const Gemm& gemm, const Choice& given) {
        return Serves(rows, integer, gemm) ? CompleteNative(context, gemm, kName, given)
                                           : std::nullopt;
      },
      [](const EmitContext& context, const Gemm& gemm) {
        return Serves(rows, integer, gemm) ? NativeCandidates(context, gemm, kName)
                                           : std::vector<Choice>();
      },
      [](const EmitContext& context, const Gemm& gemm, const Choice& choice) {
        EmitNative(context, gemm, choice, rows == Rows::kIndirect);
      },
      [](const Choice&) { return true; },
  };
}

}  // namespace

const GemmVariant kNativeFloatGemm = Variant<Rows::kDense, false>();
const GemmVariant kNativeQuantizedGemm = Variant<Rows::kDense, true>();
const GemmVariant kIndirectFloatGemm = Variant<Rows::kIndirect, false>();
const GemmVariant kIndirectQuantizedGemm = Variant<Rows::kIndirect, true>();
const GemmVariant kDirectFloatGemm = Variant<Rows::kDirect, false>();
const GemmVariant kDirectQuantizedGemm = Variant<Rows::kDirect, true>();

Choice NativeChoice(const EmitContext& context, const Gemm& gemm) {
  const Rows of_window = PrefersIndirect(gemm) ? Rows::kIndirect : Rows::kDirect;
  const char* name = VariantName(gemm.window ? of_window : Rows::kDense, IsInteger(gemm.a.dtype));
  return CompleteNative(context, gemm, name, {}).value();
}

}  // namespace onnxcl::ops
