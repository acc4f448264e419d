#pragma once

#include "ops/cl/gemm/gemm.h"

// The parts of a kernel that all product variants share.
namespace onnxcl::ops {

// With whom a product shares its program, by taking as arguments what would be defines.
enum class Sharing { kNone, kWithItsKind, kWithWindows };

// Whether include/gemm/locate_rows.cl can find this window's rows without a table.
bool AllowsDirectRows(const Gemm& gemm);
// A kernel with what every product template needs: `a` and the means to find its rows (see
// include/gemm/locate_rows.cl), A_STORED, rows, columns, TAPS, SUM and SUM_V, and
// what include/gemm/epilogue.cl needs for `width` columns. `a` is the operand as the kernel
// will read it, packed or not. With `sharing` it has no TAPS, and takes as arguments what
// would give most layers a program of their own.
Kernel GemmKernel(const EmitContext& context, const char* name, const Gemm& gemm, const Operand& a,
                  bool indirect, int width, Sharing sharing = Sharing::kNone);
// Adds `b`, B_STORED and b_batch(batch).
void AddRightOperand(Kernel& kernel, const Operand& b, int batch_rank);

}  // namespace onnxcl::ops
