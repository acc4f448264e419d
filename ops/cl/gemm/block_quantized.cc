#include "ops/cl/gemm/block_quantized.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "ops/cl/elementwise/map.h"
#include "ops/cl/gemm/default_blocks.h"

namespace onnxcl::ops {
namespace {

using ir::Expr;
using ir::ExprOp;

// Columns whose words lie side by side. It is the same for every choice, so that the plans for a
// prompt and for a decoding step share one copy of the weights.
constexpr int kPanel = 16;
// With more rows, the rows fill the device by themselves, and tiles in local memory repay
// expanding the weights.
constexpr int64_t kMostFewRows = 32;

// The weights as gemm/block_quantized.cl reads them.
struct Weights {
  int bits;
  int64_t block;
  Operand words;
  Operand scale;
  Operand zero;
  // What was added to signed levels to make them unsigned.
  int bias;

  int per_word() const { return 32 / bits; }
  int64_t block_words() const { return (block + per_word() - 1) / per_word(); }
};

Operand Words(const EmitContext& context, const Operand& b, const Weights& weights) {
  const Expr column = ir::Coordinate(0) * kPanel + ir::Coordinate(2);
  const Expr block_words = ir::Size(weights.block_words());
  const Expr first = ir::Coordinate(1) / block_words * ir::Size(weights.block) +
                     ir::Coordinate(1) % block_words * weights.per_word();
  Formula formula;
  const Expr fetch = formula.Fetch(b, {first, column});
  for (int i = 0; i < weights.per_word(); ++i) {
    ir::ExprNode next = *fetch.get();
    next.operands[0] = first + i;
    const Expr level = ir::Cast(Expr(std::move(next)), DType::kInt32) + weights.bias;
    const Expr placed =
        ir::Apply(ExprOp::kShiftLeft, {ir::Cast(level, DType::kUInt32), i * weights.bits});
    formula.expr = i == 0 ? placed : formula.expr | placed;
  }
  const Dim words = CeilDiv(b.shape[0], weights.block) * weights.block_words();
  return Materialize(context, formula, DType::kUInt32,
                     {CeilDiv(b.shape[1], kPanel), words, kPanel});
}

// So that one vector load serves neighbouring columns.
Operand AlongColumns(const EmitContext& context, const Operand& operand) {
  const Dim stride = operand.strides[1];
  if (Same(stride, 0) || (Same(stride, 1) && !IsPacked(operand.dtype))) return operand;
  return Pack(context, operand,
              IsPacked(operand.dtype) ? ComputeType(operand.dtype) : operand.dtype, operand.shape);
}

Formula AsFloat(const Operand& operand, int bias) {
  Formula formula = Formula::Of(operand);
  formula.expr = ir::Cast(formula.expr, DType::kFloat32);
  if (bias != 0) formula.expr = formula.expr + bias;
  return formula;
}

Choice PackedDefaults(const EmitContext& context, const Gemm& gemm) {
  const int64_t rows = SizeOrLarge(gemm.rows());
  const FewRowsPolicy& policy = context.policy().few_rows;
  const int m0 = static_cast<int>(std::clamp<int64_t>(rows, 1, policy.most_block_rows));
  if (!context.policy().items_cooperate) {
    return {kBlockPackedVariant, {{"m0", m0}, {"n0", kPanel}, {"group", 1}, {"slices", 1}}};
  }
  constexpr int kColumns = 4;
  constexpr int64_t kFewestChannelsOfSlice = 32;
  // Tall blocks take twice the registers and local memory.
  const int group = context.GroupSize(m0 > 4 ? policy.group_size / 2 : policy.group_size);
  // A group covers at least a panel's width.
  const int64_t most = rows > kMostFewRows ? 1 : std::max(group * kColumns / kPanel, 1);
  const auto slices = static_cast<int>(std::bit_floor(static_cast<uint64_t>(
      std::clamp<int64_t>(SizeOrLarge(gemm.channels()) / kFewestChannelsOfSlice, 1, most))));
  return {kBlockPackedVariant,
          {{"m0", m0}, {"n0", kColumns}, {"group", group}, {"slices", slices}}};
}

Choice Choose(const EmitContext& context, const Gemm& gemm, const Weights& weights) {
  const auto complete = [&](const Choice& given) -> std::optional<Choice> {
    if (given.variant == kBlockExpandedVariant) return Overridden({kBlockExpandedVariant}, given);
    if (given.variant != kBlockPackedVariant) return std::nullopt;
    Choice defaults = PackedDefaults(context, gemm);
    if (given.parameters.contains("slices")) {
      defaults.parameters["group"] = std::max(defaults["group"], given["slices"]);
    }
    const std::optional<Choice> choice = Overridden(defaults, given);
    if (!choice) return std::nullopt;
    const Blocks blocks = {(*choice)["m0"], (*choice)["n0"], weights.per_word()};
    const bool legal = blocks.m0 >= 1 && blocks.m0 <= 8 && IsOneOf(blocks.n0, {1, 2, 4, 8, 16}) &&
                       AllowsSlices(context, *choice, blocks);
    return legal ? choice : std::nullopt;
  };
  const auto candidates = [&] {
    std::vector<Choice> legal = {{kBlockExpandedVariant}};
    for (const int n0 : {2, 4, 8, 16}) {
      for (const int slices : {1, 8, 32, 64}) {
        if (!context.policy().items_cooperate && (slices > 1 || n0 < 8)) continue;
        const Choice partial{kBlockPackedVariant, {{"n0", n0}, {"slices", slices}}};
        if (const std::optional<Choice> choice = complete(partial)) legal.push_back(*choice);
      }
    }
    return legal;
  };
  const bool expands =
      context.policy().gemm.tiled == Use::kByDefault && SizeOrLarge(gemm.rows()) > kMostFewRows;
  const std::optional<Choice> packed = complete({kBlockPackedVariant});
  const auto key = [&] {
    return ProblemKey(
        absl::StrCat("block_product,", Name(gemm.a.dtype), ",", weights.bits, ",", weights.block,
                     ",", KeySizes({gemm.rows(), gemm.columns(), gemm.channels()})),
        absl::StrCat("tf32=", gemm.numerics.is_tf32() ? 1 : 0,
                     ",trans_a=", LeftIsTransposed(gemm) ? 1 : 0));
  };
  return context.Choose(
      {key, expands || !packed ? Choice{kBlockExpandedVariant} : *packed, candidates, complete});
}

void EmitPacked(const EmitContext& context, const Gemm& gemm, const Weights& weights,
                const Choice& choice) {
  const Blocks blocks = {choice["m0"], choice["n0"], weights.per_word()};
  const bool whole_words = weights.block % blocks.k0 == 0;
  Kernel kernel = RegisterKernel(context, "gemm/block_quantized", gemm, blocks, false, whole_words);
  const int64_t step_words = std::gcd(weights.block_words(), 4);
  const Dim block_count = CeilDiv(gemm.channels(), weights.block);
  kernel.Define("PANEL", kPanel);
  kernel.Define("STEP_WORDS", step_words);
  kernel.Define("UNROLLS_WORDS", context.policy().items_cooperate && blocks.m0 <= 2 ? 1 : 0);
  kernel.Define("HAS_TAIL", whole_words && gemm.channels().IsMultipleOf(weights.block) ? 0 : 1);
  // Signed words, because CPUs convert those to floats in one instruction.
  kernel.DefineType("WORD", DType::kInt32, blocks.n0);
  kernel.Input("words", weights.words);
  kernel.Int("block_size", weights.block);
  kernel.Divisor("block_steps", weights.block_words() / step_words);
  kernel.Int("steps", block_count * (weights.block_words() / step_words));
  const Access access{
      {block_count, gemm.columns()}, {{0}, {1}}, blocks.n0, gemm.columns().IsMultipleOf(blocks.n0)};
  kernel.Load("load_scale", AsFloat(weights.scale, 0), access);
  kernel.Load("load_zero", AsFloat(weights.zero, weights.bias), access);
  LaunchSlices(kernel, gemm, choice, false);
}

// The weight at coordinates (channel, column).
Formula Dequantized(const Weights& weights) {
  const Expr column = ir::Coordinate(1);
  const Expr block = ir::Coordinate(0) / weights.block;
  const Expr in_block = ir::Coordinate(0) % weights.block;
  Formula formula;
  const Expr word =
      formula.Fetch(weights.words,
                    {column / kPanel, block * weights.block_words() + in_block / weights.per_word(),
                     column % kPanel});
  const Expr shift = ir::Cast(in_block % weights.per_word() * weights.bits, DType::kUInt32);
  const Expr level = ir::Apply(ExprOp::kShiftRight, {word, shift}) & ((1 << weights.bits) - 1);
  const auto per_block = [&](const Operand& operand) {
    return ir::Cast(formula.Fetch(operand, {block, column}), DType::kFloat32);
  };
  const Expr zero = per_block(weights.zero) + weights.bias;
  formula.expr = (ir::Cast(level, DType::kFloat32) - zero) * per_block(weights.scale);
  return formula;
}

void EmitExpanded(const EmitContext& context, Gemm gemm, const Weights& weights,
                  const Choice& choice) {
  // Tensor cores read b with its channels contiguous, and plain arithmetic with its columns.
  const int inner = gemm.a.dtype == DType::kFloat16 || gemm.numerics.is_tf32() ? 0 : 1;
  const Shape shape = gemm.b.shape;
  gemm.b = context.plan.Temporary(gemm.a.dtype, shape, {1 - inner, inner}, false);
  const int width = context.VectorWidth(shape[inner], Bits(gemm.a.dtype));
  Kernel kernel = context.NewKernel("elementwise/map");
  kernel.Define("WIDTH", width);
  kernel.Define("ONE_ROW", 0);
  kernel.Define("TRANSPOSES", 0);
  kernel.Int("length", shape[inner]);
  kernel.Divisor("row_vectors", CeilDiv(shape[inner], width));
  kernel.Store("store", Dequantized(weights), gemm.b,
               {shape, {{1 - inner}, {inner}}, width, shape[inner].IsMultipleOf(width)});
  context.LaunchItems(kernel, choice, shape[1 - inner] * CeilDiv(shape[inner], width));
  // Kept, the expanded weights would undo the saving of memory.
  context.plan.KeepLastLaunchInEveryRun();
  EmitGemm(context, std::move(gemm));
}

}  // namespace

void EmitBlockQuantizedGemm(const EmitContext& context, Gemm gemm, const Operand& scale,
                            const Operand& zero, int64_t block) {
  if (gemm.a.dtype != DType::kFloat16 && gemm.a.dtype != DType::kFloat32) {
    gemm.a = Pack(context, gemm.a, DType::kFloat32, gemm.a.shape);
  }
  const int bits = Bits(gemm.b.dtype);
  Weights weights{.bits = bits,
                  .block = std::clamp<int64_t>(SizeOr(gemm.channels(), block), 1, block),
                  .scale = AlongColumns(context, scale),
                  .zero = AlongColumns(context, zero),
                  .bias = IsSignedInteger(gemm.b.dtype) ? 1 << (bits - 1) : 0};
  weights.words = Words(context, gemm.b, weights);
  const Choice choice = Choose(context, gemm, weights);
  if (choice.variant == kBlockPackedVariant) return EmitPacked(context, gemm, weights, choice);
  EmitExpanded(context, std::move(gemm), weights, choice);
}

}  // namespace onnxcl::ops
