#pragma once

#include "ops/cl/emit_context.h"

namespace onnxcl::ops {

// See include/gemm/block_layout.cl.
struct BlockLayout {
  int height;
  int k0;
  int stack;
  bool interleave;
  bool transpose;
};

// Reshapes [batch..., lines..., channels] to [batch..., stacks, elements of a stack]. Several axes
// of lines count as one, as the pixels of a 1x1 convolution do. A constant is reshaped once.
Operand ReshapeBlocks(const EmitContext& context, const Operand& from, int batch_rank,
                      const BlockLayout& layout, const char* variant);

}  // namespace onnxcl::ops
