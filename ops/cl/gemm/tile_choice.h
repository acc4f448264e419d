#pragma once

#include "ops/cl/gemm/gemm.h"

namespace onnxcl::ops {

// A parameter that only those choices have which split their last tiles alone.
constexpr char kTailSplits[] = "tail_splits";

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

std::vector<Choice> ChoicesOf(const std::vector<Estimate>& estimates);
std::optional<Estimate> FirstOf(const std::vector<Estimate>& estimates);
bool RanksWgmma(const EmitContext& context);

// For the wgmma variants that have tables of their own. A Ranking gives the legal choices, quickest
// first.
using Ranking = std::vector<Estimate> (*)(const EmitContext&, const Gemm&);

template <Ranking rank>
std::optional<Choice> CompleteBy(const EmitContext& context, const Gemm& gemm,
                                 const Choice& given) {
  for (const Estimate& estimate : rank(context, gemm)) {
    if (Overridden(estimate.choice, given) == estimate.choice) return estimate.choice;
  }
  return std::nullopt;
}

template <Ranking rank>
std::vector<Choice> CandidatesBy(const EmitContext& context, const Gemm& gemm) {
  return RanksWgmma(context) ? ChoicesOf(rank(context, gemm)) : std::vector<Choice>();
}

}  // namespace onnxcl::ops
