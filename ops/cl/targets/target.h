#pragma once

#include <string>
#include <vector>

#include "runtime/cl/device_info.h"

namespace onnxcl::ops {

// Decides the kind of kernel: tiles in local memory, or in registers.
enum class Family { kCpu, kNvidia, kDesktopGpu, kMobileGpu };

// Decides the table of defaults.
enum class Architecture {
  kCpu,
  kNvidia,
  kAmd,
  kIntel,
  kAdreno,
  kMidgard,
  kBifrost,
  kValhall,
  kMali5thGeneration,
  kOther,
};

// The device that kernels are chosen for, which need not be the one that runs them.
struct Target {
  Family family;
  Architecture architecture;
  // Within both devices' limits. The extensions are the target's own.
  ocl::DeviceInfo limits;

  bool is_cpu() const { return family == Family::kCpu; }
};

// `name` is ModelOptions::target.
Target IdentifyTarget(const ocl::DeviceInfo& device, const std::string& name);
// Every name that IdentifyTarget knows.
std::vector<std::string> TargetNames();

}  // namespace onnxcl::ops
