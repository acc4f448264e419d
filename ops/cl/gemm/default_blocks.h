#pragma once

#include "ops/cl/gemm/register_blocks.h"

// The tables of defaults for products in registers. A size that varies between runs counts as
// large but never as huge, so that new sizes need no new programs.
namespace onnxcl::ops {

struct NativeDefaults {
  Blocks blocks;
  bool image = false;
};

NativeDefaults DefaultsForNative(const EmitContext& context, const Gemm& gemm);
Blocks DefaultsForArmMatrix(const Gemm& gemm);
// Whether a convolution should find its rows in an offset table.
bool PrefersIndirect(const Gemm& gemm);
bool PrefersArmMatrix(const EmitContext& context, const Gemm& gemm);
bool PrefersReshaped(const EmitContext& context, const Gemm& gemm);
bool PrefersMatvec(const EmitContext& context, const Gemm& gemm);

// `side` halved until it is at most `extent`; 3 for an extent of 3.
int Fit(int side, Dim extent);
// The extent, or `if_varying` where it differs between runs.
int64_t SizeOr(Dim extent, int64_t if_varying);

}  // namespace onnxcl::ops
