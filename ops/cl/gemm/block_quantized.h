#pragma once

#include "ops/cl/gemm/gemm.h"

namespace onnxcl::ops {

// Multiplies by the packed weights.
inline constexpr char kBlockPackedVariant[] = "block_packed";
// Expands them into the arena in every run, for one of the float products to read.
inline constexpr char kBlockExpandedVariant[] = "block_expanded";

// Gemm::matmul is a block-quantized MatMul.
void EmitBlockQuantizedGemm(const EmitContext& context, Gemm gemm);

}  // namespace onnxcl::ops
