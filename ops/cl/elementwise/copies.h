#pragma once

#include "ops/cl/emit_context.h"

// Copies that have kernels of their own. Each gives false, and emits nothing, if it does not suit.
namespace onnxcl::ops {

// Work on constants runs once, so it should share programs rather than be quick.
bool RunsOnce(const EmitContext& context, const Operand& output);
// A rare conversion of `from`, grown with zeros to the output's shape.
bool TryPackOnce(const EmitContext& context, const Operand& from, const Operand& output,
                 const char* variant);
// A copy in squares of `width`. `groups` are the other axes, the contiguous ones of `from`, and
// those of the output.
bool TryTranspose(const EmitContext& context, const Operand& from, const Operand& output,
                  const std::vector<Axes>& groups, int width, const char* variant);

}  // namespace onnxcl::ops
