#pragma once

#include "ops/cl/emit_context.h"

// Reading through images, which some GPUs cache better than buffers. See Operand::as_image.
namespace onnxcl::ops {

// Whether a kernel that writes `output` can read the operand in texels of four elements along
// `axis`.
bool AllowsTexels(const EmitContext& context, const Operand& operand, int axis,
                  const Operand& output);
// The operand as an image if that is allowed, and otherwise as it is.
Operand AsImage(const EmitContext& context, Operand operand, int axis, const Operand& output);
// The formula with AsImage of its first operand.
Formula WithImage(const EmitContext& context, Formula formula, int axis, const Operand& output);
bool PrefersImages(const EmitContext& context);

}  // namespace onnxcl::ops
