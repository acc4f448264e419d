#pragma once

#include "ops/cl/gemm/gemm.h"

namespace onnxcl::ops {

// With more channels than an image has, a tap is a long enough run by itself.
inline constexpr int64_t kMostImageChannels = 4;

// Makes the taps along the last axis part of the channels, where few channels would waste work.
// If so it gives true, and has read `image`, a formula of Reads in the shape of `a`, instead of
// `a`.
bool FoldTapsIntoChannels(const EmitContext& context, Gemm& gemm, const Formula& image);

}  // namespace onnxcl::ops
