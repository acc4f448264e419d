#include "ops/cl/gemm/block_weights.h"

#include <algorithm>

#include "ops/cl/elementwise/map.h"
#include "ops/cl/images.h"
#include "runtime/ir/uniform.h"

namespace onnxcl::ops {
namespace {

using ir::Expr;
using ir::ExprOp;

constexpr int kPanel = BlockWeights::kPanel;

// The column at coordinates (panel, any, column in the panel).
Expr ColumnInPanels() { return ir::Coordinate(0) * kPanel + ir::Coordinate(2); }

Expr PlaceInWord(const Expr& channel, int bits) { return channel % 2 * 16 + channel / 2 * bits; }

// What makes signed levels unsigned.
int BiasOf(DType levels) { return IsSignedInteger(levels) ? 1 << (Bits(levels) - 1) : 0; }

// Each block starts a new word.
Operand Words(const EmitContext& context, const Operand& b, const BlockLevels& weights) {
  const int bias = BiasOf(b.dtype);
  const Expr block_words = ir::Size(weights.block_words());
  const Expr first = ir::Coordinate(1) / block_words * ir::Size(weights.block) +
                     ir::Coordinate(1) % block_words * weights.per_word();
  Formula formula;
  const Expr fetch = formula.Fetch(b, {first, ColumnInPanels()});
  for (int i = 0; i < weights.per_word(); ++i) {
    ir::ExprNode next = *fetch.get();
    next.operands[0] = first + i;
    const Expr level = ir::Cast(Expr(std::move(next)), DType::kInt32) + bias;
    const Expr place = PlaceInWord(ir::IntConstant(DType::kUInt32, i), weights.bits);
    const Expr placed = ir::Apply(ExprOp::kShiftLeft, {ir::Cast(level, DType::kUInt32), place});
    formula.expr = i == 0 ? placed : formula.expr | placed;
  }
  const Dim words = CeilDiv(b.shape[0], weights.block) * weights.block_words();
  return Materialize(context, formula, DType::kUInt32,
                     {CeilDiv(b.shape[1], kPanel), words, kPanel});
}

Operand InPanels(const EmitContext& context, const Operand& per_block, int bias, DType dtype) {
  Formula formula;
  const Expr value = formula.Fetch(per_block, {ir::Coordinate(1), ColumnInPanels()});
  formula.expr = ir::Cast(value, DType::kFloat32) + bias;
  return Materialize(context, formula, dtype,
                     {CeilDiv(per_block.shape[1], kPanel), per_block.shape[0], kPanel});
}

}  // namespace

BlockLevels::BlockLevels(const EmitContext& context, const Operand& b, int64_t block)
    : bits(Bits(b.dtype)), block(block), bias(BiasOf(b.dtype)), words(Words(context, b, *this)) {}

Expr BlockLevels::UnsignedLevel(Formula& formula, const Expr& channel, const Expr& column) const {
  const Expr in_block = channel % block;
  const Expr word = formula.Fetch(
      words,
      {column / kPanel, channel / block * block_words() + in_block / per_word(), column % kPanel});
  const Expr place = ir::Cast(PlaceInWord(in_block % per_word(), bits), DType::kUInt32);
  return ir::Apply(ExprOp::kShiftRight, {word, place}) & ((1 << bits) - 1);
}

BlockWeights::BlockWeights(const EmitContext& context, const Site& site)
    : BlockLevels(context, site.inputs[1], BlockOf(site.node)) {
  const Operand& zero = site.inputs[3];
  const int middle = 1 << (bits - 1);
  const bool has_zeros = ir::UniformNumber(*site.node.inputs[3]) != middle - bias;
  const bool zeros_are_levels =
      zero.dtype == site.inputs[1].dtype || (bias == 0 && zero.dtype == DType::kUInt8);
  const bool zeros_fit_halves = !has_zeros || (IsInteger(zero.dtype) && Bits(zero.dtype) <= 8) ||
                                (zero.dtype == DType::kFloat16 && bias == 0);
  const DType dtype = site.inputs[2].dtype == DType::kFloat16 && zeros_fit_halves ? DType::kFloat16
                                                                                  : DType::kFloat32;
  scales = InPanels(context, site.inputs[2], 0, dtype);
  if (has_zeros) zeros = InPanels(context, zero, bias, zeros_are_levels ? DType::kUInt8 : dtype);
}

void BlockWeights::DefineLevels(Kernel& kernel) const {
  kernel.Define("BITS", bits);
  kernel.Define("HAS_ZEROS", zeros ? 1 : 0);
  kernel.Define("SCALES_ARE_HALVES", scales.dtype == DType::kFloat16 ? 1 : 0);
  kernel.Define("ZEROS_ARE_BYTES", zeros && zeros->dtype == DType::kUInt8 ? 1 : 0);
}

Formula BlockWeights::Dequantized() const {
  const Expr column = ir::Coordinate(1);
  const Expr own_block = ir::Coordinate(0) / block;
  Formula formula;
  const auto fetch = [&](const Operand& operand, const Expr& at) {
    return formula.Fetch(operand, {column / kPanel, at, column % kPanel});
  };
  const Expr level = UnsignedLevel(formula, ir::Coordinate(0), column);
  const Expr zero =
      zeros ? ir::Cast(fetch(*zeros, own_block), DType::kFloat32) : Expr(1 << (bits - 1));
  formula.expr = (ir::Cast(level, DType::kFloat32) - zero) * fetch(scales, own_block);
  return formula;
}

int64_t BlockOf(const ir::Node& matmul) {
  const int64_t block = matmul.As<ir::MatMulOp>()->block;
  return std::clamp<int64_t>(SizeOr(matmul.inputs[0]->shape.back(), block), 1, block);
}

void AddWords(const EmitContext& context, Kernel& kernel, const std::string& name, Operand words,
              int width, const Choice& choice, const Operand& output) {
  words.shape = {Product(words.shape)};
  words.strides = {1};
  if (choice["image"] != 0 && width == 4) words = AsImage(context, words, 0, output);
  kernel.Load(name, Formula::Of(words), {words.shape, {{0}}, width});
}

bool HasWholeSteps(const ir::Node& matmul) {
  const int bits = Bits(matmul.inputs[1]->dtype);
  return (bits == 4 || bits == 8) && BlockOf(matmul) % BlockWeights::kStep == 0 &&
         matmul.inputs[0]->shape.back().IsMultipleOf(BlockWeights::kStep);
}

}  // namespace onnxcl::ops
