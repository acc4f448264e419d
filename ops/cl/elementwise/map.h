#pragma once

#include "ops/cl/emit_context.h"

namespace onnxcl::ops {

// A single number that a launch stores besides its output.
struct SideResult {
  Formula formula;
  Operand output;
};
inline constexpr size_t kMostSideResults = 2;

// Stores the formula, over the output's shape.
void EmitMap(const EmitContext& context, const Formula& formula, const Operand& output,
             const char* variant = "map", Span<SideResult> side_results = {});
// The formula in a new row-major temporary.
Operand Materialize(const EmitContext& context, const Formula& formula, DType dtype,
                    const Shape& shape, const char* variant = "pack");
// A row-major copy, grown with zeros to `shape`. Among the first `batch_rank` axes, those that are
// broadcast stay so. A copy of a constant is made once.
Operand Pack(const EmitContext& context, const Operand& from, DType dtype, Shape shape,
             int batch_rank = 0);
// The operand with its last axis contiguous, and both that and `padded_axis` in whole chunks:
// itself if it is so already and `must_pack` is false.
Operand InChunks(const EmitContext& context, const Operand& operand, int padded_axis,
                 int batch_rank, bool must_pack = false, int chunk_bits = 128);

}  // namespace onnxcl::ops
