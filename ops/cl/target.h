#pragma once

#include <string>

#include "runtime/cl/device_info.h"

namespace onnxcl::ops {

enum class Family { kCpu, kNvidia, kDesktopGpu, kMobileGpu };

// The device that kernels are chosen for, which need not be the one that runs them.
struct Target {
  Family family;
  // Within both devices' limits.
  ocl::DeviceInfo limits;

  bool is_cpu() const { return family == Family::kCpu; }
};

// `name` is ModelOptions::target.
Target IdentifyTarget(const ocl::DeviceInfo& device, const std::string& name);

}  // namespace onnxcl::ops
