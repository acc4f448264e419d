#include "runtime/cl/extensions.h"

#include "runtime/base/error.h"

namespace onnxcl::ocl::extension {

// Desktop drivers answer the query. Those of phones may only export the function.
void* FindAddress(const Device& device, const char* name) {
  cl_platform_id platform = nullptr;
  Check(Driver().GetDeviceInfo(static_cast<cl_device_id>(device.device_handle()),
                               CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, nullptr),
        "clGetDeviceInfo");
  auto* query = reinterpret_cast<decltype(&clGetExtensionFunctionAddressForPlatform)>(
      Driver().Find("clGetExtensionFunctionAddressForPlatform"));
  void* address = query != nullptr ? query(platform, name) : nullptr;
  return address != nullptr ? address : Driver().Find(name);
}

void* RequireAddress(const Device& device, const char* name) {
  void* address = FindAddress(device, name);
  if (address == nullptr) Fail(ErrorKind::kDevice, "the driver lacks ", name);
  return address;
}

}  // namespace onnxcl::ocl::extension
