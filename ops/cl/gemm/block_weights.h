#pragma once

#include <optional>
#include <string>

#include "ops/cl/emit_context.h"

namespace onnxcl::ops {

// The levels of BlockWeights.
struct BlockLevels {
  // Packs `b`, which is [channels, columns].
  BlockLevels(const EmitContext& context, const Operand& b, int64_t block);

  int per_word() const { return 32 / bits; }
  int64_t block_words() const { return (block + per_word() - 1) / per_word(); }
  // The level plus `bias`, as a uint32. Adds the words to the formula's inputs.
  ir::Expr UnsignedLevel(Formula& formula, const ir::Expr& channel, const ir::Expr& column) const;

  int bits;
  int64_t block;
  int bias;
  Operand words;
};

// Block-quantized weights as include/gemm/levels.cl draws them. Every variant reads this one
// layout, so that the plans for a prompt and for a decoding step share one copy.
struct BlockWeights : BlockLevels {
  // Columns whose words lie side by side.
  static constexpr int kPanel = 16;
  // The channels that the quicker kernels take at once, which must lie in one block.
  static constexpr int kStep = 8;

  // Packs the operands of a block-quantized MatMul.
  BlockWeights(const EmitContext& context, const Site& site);

  // Gives the kernel the defines of include/gemm/levels.cl.
  void DefineLevels(Kernel& kernel) const;
  // The weight at coordinates (channel, column).
  Formula Dequantized() const;

  // float16 or float32; zeros are of the same type, or bytes. Without them, all are the middle
  // level.
  Operand scales;
  std::optional<Operand> zeros;
};

// Adds name(word), which loads `width` of a row-major operand's 32-bit words, for a kernel that
// writes `output`. They come through an image if the choice's `image` asks and the device can.
void AddWords(const EmitContext& context, Kernel& kernel, const std::string& name, Operand words,
              int width, const Choice& choice, const Operand& output);

// A block-quantized MatMul's block, cut to its channels.
int64_t BlockOf(const ir::Node& matmul);
// Whether a block-quantized MatMul's blocks are whole steps of 4- or 8-bit levels.
bool HasWholeSteps(const ir::Node& matmul);

}  // namespace onnxcl::ops
