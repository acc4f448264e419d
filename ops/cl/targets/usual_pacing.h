#pragma once

#include "runtime/cl/device_info.h"
#include "runtime/cl/pacing.h"

namespace onnxcl::ops {

// For DeviceOptions::usual_pacing: slices on phones, and recorded queues on any GPU.
ocl::Pacing UsualPacing(const ocl::DeviceInfo& device);

}  // namespace onnxcl::ops
