#include "ops/cl/target.h"

#include "runtime/base/error.h"

namespace onnxcl::ops {

Target IdentifyTarget(const ocl::DeviceInfo& device, const std::string& name) {
  if (name == "H100") {
    Target target{Family::kNvidia, device};
    target.limits.nvidia_capability = 90;
    target.limits.compute_units = 132;
    target.limits.local_memory_bytes = std::min<int64_t>(device.local_memory_bytes, 48 << 10);
    return target;
  }
  if (!name.empty()) Fail(ErrorKind::kInvalidInput, "unknown target '", name, "'");
  if (device.type == ocl::DeviceType::kCpu) return {Family::kCpu, device};
  if (device.nvidia_capability > 0) return {Family::kNvidia, device};
  return {device.unified_memory ? Family::kMobileGpu : Family::kDesktopGpu, device};
}

}  // namespace onnxcl::ops
