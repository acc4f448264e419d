#pragma once

#include "ops/cl/product.h"

namespace onnxcl::ops {

// Defines STORE_PRODUCT(batch, row, column, sums) for `width` columns.
void AddEpilogue(Kernel& kernel, const MatrixProduct& product, int width);
// The same in one text for every product that at most adds a bias, adds a residual and clamps, so
// that such layers share a program. False, with nothing added, for any other product.
bool AddCommonEpilogue(Kernel& kernel, const MatrixProduct& product, int width);

}  // namespace onnxcl::ops
