// Any device that no other family recognises.

#include "ops/cl/targets/family.h"

namespace onnxcl::ops {
namespace {

bool Recognizes(const ocl::DeviceInfo& /*device*/, const std::string& /*text*/) { return true; }

// One that shares the host's memory is most likely in a phone or on a board.
TargetPolicy Policy(const ocl::DeviceInfo& limits) {
  return limits.unified_memory ? TargetPolicy() : DesktopGpuPolicy();
}

}  // namespace

Family UnknownFamily() { return {"unknown", Recognizes, Policy, {}}; }

}  // namespace onnxcl::ops
