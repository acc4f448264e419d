#pragma once

#include "ops/cl/gemm/register_blocks.h"

// The defaults for products in registers: the target's tables, fitted to a problem.
namespace onnxcl::ops {

struct NativeDefaults {
  Blocks blocks;
  bool image = false;
};

NativeDefaults DefaultsForNative(const EmitContext& context, const Gemm& gemm);
NativeDefaults DefaultsForArmMatrix(const EmitContext& context, const Gemm& gemm);
// Whether a convolution should find its rows in an offset table.
bool PrefersIndirect(const Gemm& gemm);
bool PrefersArmMatrix(const EmitContext& context, const Gemm& gemm);
bool PrefersReshaped(const EmitContext& context, const Gemm& gemm);
bool PrefersMatvec(const EmitContext& context, const Gemm& gemm);

}  // namespace onnxcl::ops
