#pragma once

#include "ops/cl/gemm/tile_choice.h"
#include "ops/cl/gemm/variant.h"

namespace onnxcl::ops {

// In the units of BestTiledChoice. Empty where the variant is not worth ranking.
std::optional<Estimate> BestTmaChoice(const EmitContext& context, const Gemm& gemm);

}  // namespace onnxcl::ops
