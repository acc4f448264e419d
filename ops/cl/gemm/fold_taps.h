#pragma once

#include "ops/cl/gemm/gemm.h"

namespace onnxcl::ops {

// Makes the taps along the last axis part of the channels, where few channels would waste work.
void FoldTapsIntoChannels(const EmitContext& context, Gemm& gemm);

}  // namespace onnxcl::ops
