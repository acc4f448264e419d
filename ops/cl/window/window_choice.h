#pragma once

#include "ops/cl/window/window.h"

namespace onnxcl::ops {

// Whether the kernel is window/pixels.cl, and not window/blocks.cl.
bool WalksPixels(const EmitContext& context, const WindowProblem& problem);
// The output's rows of pixels, in all images.
Dim LinesOf(const WindowProblem& problem);
// Has pixels and width; unless WalksPixels, also group, image, tile_w and tile_h.
Choice ChooseWindow(const EmitContext& context, const WindowProblem& problem);

}  // namespace onnxcl::ops
