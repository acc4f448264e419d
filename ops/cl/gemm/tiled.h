#pragma once

#include "ops/cl/gemm/block_weights.h"
#include "ops/cl/gemm/gemm.h"
#include "ops/cl/targets/tiles.h"

namespace onnxcl::ops {

// With `levels`, of whole steps, those stand for gemm.b and are expanded a tile at a time.
void EmitTiled(TileForm form, const EmitContext& context, const Gemm& gemm, Choice choice,
               const BlockWeights* levels = nullptr);

}  // namespace onnxcl::ops
