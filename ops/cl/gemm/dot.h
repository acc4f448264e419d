#pragma once

#include <vector>

#include "ops/cl/gemm/gemm.h"

// Instructions that multiply four bytes by four bytes.
namespace onnxcl::ops {

// The values of the parameter "dot", as in include/add_dot.cl.
enum Dot : int { kPlain, kKhronos, kArm, kQualcomm, kDp4a };

bool AllowsDot(const EmitContext& context, const Gemm& gemm, int dot);
// Those that the target has, without kPlain.
std::vector<int> TargetDots(const EmitContext& context, const Gemm& gemm);
int PreferredDot(const EmitContext& context, const Gemm& gemm);
// Whether the instruction lacks these signs, so that b must be given the other. See
// GemmPolicy::dots_mix_signs.
bool FlipsRight(int dot, DType a, DType b, bool mixes_signs = true);
// Adds all that include/add_dot.cl needs.
void DefineDot(const EmitContext& context, Kernel& kernel, DType a, DType b, int dot,
               bool mixes_signs = true);

}  // namespace onnxcl::ops
