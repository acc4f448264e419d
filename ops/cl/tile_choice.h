#pragma once

#include "ops/cl/product.h"

namespace onnxcl::ops {

// The multiply step of product_tiled.cl, numbered as there.
enum class TileForm { kFma, kMma, kWgmma };

// Whether a kernel may declare that much.
bool FitsLocalMemory(const Context& context, int64_t bytes);
const char* VariantName(TileForm form);
// See ProductVariant. Parameters that are not given come from the tile expected to be quickest.
std::optional<Choice> CompleteTiled(TileForm form, const Context& context,
                                    const MatrixProduct& product, const Choice& given);
std::vector<Choice> TiledCandidates(TileForm form, const Context& context,
                                    const MatrixProduct& product);

}  // namespace onnxcl::ops
