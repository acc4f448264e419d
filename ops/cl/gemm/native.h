#pragma once

#include "ops/cl/gemm/gemm.h"

namespace onnxcl::ops {

// The native MatMul or convolution with the target's defaults, which can do every problem.
Choice NativeChoice(const EmitContext& context, const Gemm& gemm);

}  // namespace onnxcl::ops
