#pragma once

#include <cstddef>
#include <memory>

#include "runtime/base/tensor.h"
#include "runtime/cl/device.h"

namespace onnxcl::executor {

// A device tensor of zeros that the host reads and writes in place. A stream takes it away from the
// host when it uses it, and gives it back at its next wait. Where the device shares the host's
// memory, that copies nothing.
Tensor NewSharedTensor(const std::shared_ptr<ocl::Device>& device, DType dtype, Extents extents);
// Null for any other device tensor, and while a stream has it.
std::byte* SharedAddress(const Tensor& tensor);

}  // namespace onnxcl::executor
