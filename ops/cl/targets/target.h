#pragma once

#include <string>
#include <vector>

#include "ops/cl/targets/policy.h"
#include "runtime/cl/device_info.h"

namespace onnxcl::ops {

// The device that kernels are chosen for, which need not be the one that runs them.
struct Target {
  // For people to read. Operators go by the policy.
  std::string family_name;
  TargetPolicy policy;
  // Within both devices' limits. The extensions are the target's own.
  ocl::DeviceInfo limits;
};

// `name` is ModelOptions::target.
Target IdentifyTarget(const ocl::DeviceInfo& device, const std::string& name);
// What the named target would report if it were present: typical values, not read from one.
ocl::DeviceInfo DescribeTarget(const std::string& name);
// Every name that IdentifyTarget knows.
std::vector<std::string> TargetNames();

}  // namespace onnxcl::ops
