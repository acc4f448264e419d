#pragma once

#include "ops/cl/gemm/gemm.h"

namespace onnxcl::ops {

// Multiplies by the packed weights.
inline constexpr char kBlockPackedVariant[] = "block_packed";
// Expands them into the arena in every run, for one of the float products to read.
inline constexpr char kBlockExpandedVariant[] = "block_expanded";

// A dense product whose b stands for (b - zero) * scale, both [ceil(channels / block), columns].
void EmitBlockQuantizedGemm(const EmitContext& context, Gemm gemm, const Operand& scale,
                            const Operand& zero, int64_t block);

}  // namespace onnxcl::ops
