#pragma once

#include "ops/cl/gemm/gemm.h"

namespace onnxcl::ops {

// The multiply step of gemm/tiled.cl, numbered as there.
enum class TileForm { kFma, kMma, kWgmma };

// Whether a kernel may declare that much.
bool FitsLocalMemory(const EmitContext& context, int64_t bytes);
const char* VariantName(TileForm form);
// See GemmVariant. Parameters that are not given come from the tile expected to be quickest.
std::optional<Choice> CompleteTiled(TileForm form, const EmitContext& context, const Gemm& gemm,
                                    const Choice& given);
std::vector<Choice> TiledCandidates(TileForm form, const EmitContext& context, const Gemm& gemm);

}  // namespace onnxcl::ops
