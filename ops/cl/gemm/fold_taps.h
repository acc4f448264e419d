#pragma once

#include "ops/cl/gemm/gemm.h"

namespace onnxcl::ops {

// Makes the taps along the last axis part of the channels, where few channels would waste work.
// If so it gives true, and has read `image`, a formula of Reads in the shape of `a`, instead of
// `a`.
bool FoldTapsIntoChannels(const EmitContext& context, Gemm& gemm, const Formula& image);

}  // namespace onnxcl::ops
