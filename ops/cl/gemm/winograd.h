#pragma once

#include "ops/cl/gemm/gemm.h"

namespace onnxcl::ops {

// Whether the multiplications that Winograd saves should outweigh its transforms.
bool PrefersWinograd(const EmitContext& context, const Gemm& gemm);

}  // namespace onnxcl::ops
