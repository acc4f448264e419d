#pragma once

#include "runtime/base/options.h"
#include "runtime/base/tensor.h"

namespace onnxcl {

// Throws if a tensor of this type and shape would have too many axes or bytes.
void CheckTensorLimits(DType dtype, Span<int64_t> extents, const Limits& limits);

}  // namespace onnxcl
