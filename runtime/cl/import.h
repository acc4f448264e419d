#pragma once

#include <memory>

#include "runtime/cl/buffer.h"
#include "runtime/cl/device.h"

namespace onnxcl::ocl {

bool ImportsHardwareBuffers(const DeviceInfo& device);
// A buffer over an AHardwareBuffer's memory, which kernels may only read. Throws kDevice.
std::shared_ptr<Buffer> ImportHardwareBuffer(const Device& device, void* hardware_buffer);

}  // namespace onnxcl::ocl
