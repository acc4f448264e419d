#pragma once

#include "ops/cl/gemm/block_weights.h"
#include "ops/cl/gemm/gemm.h"
#include "ops/cl/targets/tiles.h"

namespace onnxcl::ops {

// Plain arithmetic reads b with its columns contiguous; tensor cores read it with K contiguous.
void AddTileWeights(const EmitContext& context, Kernel& kernel, const Gemm& gemm, TileForm form);

struct TileElements {
  int bits;
  // Of a vector of sums.
  int width;
  bool b_is_turned = false;
};
// For include/gemm/tile.cl.
void DefineTile(const EmitContext& context, Kernel& kernel, const Tile& tile,
                const TileElements& elements);

// With `levels`, of whole steps, those stand for gemm.b and are expanded a tile at a time.
void EmitTiled(TileForm form, const EmitContext& context, const Gemm& gemm, Choice choice,
               const BlockWeights* levels = nullptr);
// Whether wgmma could read b as it lies, which spares a copy in each run, and the arguments for
// that.
bool IsRowMajorRight(const Gemm& gemm);
void AddTurnedRight(Kernel& kernel, const Gemm& gemm);

}  // namespace onnxcl::ops
