#pragma once

#include "ops/cl/gemm/gemm.h"

namespace onnxcl::ops {

// Adds all that include/gemm/epilogue.cl needs, for `width` columns.
void AddEpilogue(Kernel& kernel, const Gemm& gemm, int width);
// The same in one text for every product that at most adds a bias, adds a residual and clamps, so
// that such layers share a program. False, with nothing added, for any other product.
bool AddBiasResidualClamp(Kernel& kernel, const Gemm& gemm, int width);

}  // namespace onnxcl::ops
