#pragma once

#include "runtime/base/tensor.h"

// Copying of host tensors of any type, for values on their way between compiled graphs.
namespace onnxcl::interpreter {

Tensor CopyOf(const Tensor& tensor);
// The slice at `index`, without the axis.
Tensor Take(const Tensor& tensor, int axis, int64_t index);
// Joins at least one tensor along a new axis. Throws unless they are alike.
Tensor Stack(Span<Tensor> items, int64_t axis);

}  // namespace onnxcl::interpreter
