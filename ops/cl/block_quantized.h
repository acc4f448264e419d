#pragma once

#include "ops/cl/product.h"

namespace onnxcl::ops {

// Multiplies by the packed weights.
inline constexpr char kBlockPackedVariant[] = "block_packed";
// Expands them into the arena in every run, for one of the float products to read.
inline constexpr char kBlockExpandedVariant[] = "block_expanded";

// A dense product whose b stands for (b - zero) * scale, both [ceil(channels / block), columns].
void EmitBlockQuantizedProduct(const Context& context, MatrixProduct product, const Operand& scale,
                               const Operand& zero, int64_t block);

}  // namespace onnxcl::ops
