#pragma once

#include <memory>
#include <string>

#include "runtime/cl/device.h"

namespace onnxcl {

inline constexpr char kReferenceDevice[] = "reference";

// Null stands for the host reference: if the selector names it, or with `falls_back`, if no OpenCL
// device is found, which is logged as a warning.
std::shared_ptr<ocl::Device> OpenDeviceOrReference(ocl::DeviceOptions options, bool falls_back);

// "low", "normal" or "high".
ocl::Priority ParsePriority(const std::string& name);

}  // namespace onnxcl
