#pragma once

#include <vector>

#include "runtime/cl/device_info.h"
#include "runtime/cl/driver.h"

namespace onnxcl::ocl {

struct FoundDevice {
  DeviceInfo info;
  cl_platform_id platform = nullptr;
  cl_device_id id = nullptr;
};

// In the order of their indices. A platform that fails is passed over; throws kNoDevice if no
// device is left.
std::vector<FoundDevice> FindDevices();
// A device of the application's context; a null `id` means its first.
FoundDevice FindDeviceInContext(cl_context context, cl_device_id id);

}  // namespace onnxcl::ocl
