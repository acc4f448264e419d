#pragma once

#include "ops/cl/gemm/tile_choice.h"
#include "ops/cl/gemm/variant.h"

namespace onnxcl::ops {

// Empty unless the target has wgmma, and the problem is a convolution of halves with strides of 1.
std::optional<Estimate> BestHaloChoice(const EmitContext& context, const Gemm& gemm);

}  // namespace onnxcl::ops
