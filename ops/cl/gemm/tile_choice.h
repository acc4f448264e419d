#pragma once

#include "ops/cl/gemm/gemm.h"

namespace onnxcl::ops {

// The work-items that gemm/tiled.cl lays a part of a tile over, whatever the subgroup's width.
inline constexpr int kWarpSize = 32;

struct Estimate {
  Choice choice;
  // In the units of TileCost, without the launch itself.
  int64_t time;
};

// Whether a kernel may declare that much.
bool FitsLocalMemory(const EmitContext& context, int64_t bytes);
// The width of an element in the tiles. Halves that are multiplied as floats widen on the way in.
int TileBits(TileForm form, const Gemm& gemm);
const char* VariantName(TileForm form);
// See GemmVariant. Parameters that are not given come from the tile expected to be quickest.
std::optional<Choice> CompleteTiled(TileForm form, const EmitContext& context, const Gemm& gemm,
                                    const Choice& given);
std::vector<Choice> TiledCandidates(TileForm form, const EmitContext& context, const Gemm& gemm);
// The tiled variant and tile expected to be quickest, if any can do the problem.
std::optional<Estimate> BestTiledChoice(const EmitContext& context, const Gemm& gemm);

}  // namespace onnxcl::ops
