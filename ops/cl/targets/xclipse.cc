// Samsung's Xclipse GPUs. Nothing here was measured on one.

#include "absl/strings/match.h"
#include "ops/cl/targets/family.h"

namespace onnxcl::ops {
namespace {

constexpr Profile kProfiles[] = {{"Xclipse-920", 6, 256, 32, 16384, 256, "cl_khr_fp16"}};

bool Recognizes(const ocl::DeviceInfo& /*device*/, const std::string& text) {
  return absl::StrContains(text, "xclipse");
}

// They are AMD's RDNA in a phone, with its real local memory.
TargetPolicy Policy(const ocl::DeviceInfo& /*limits*/) { return DesktopGpuPolicy(); }

}  // namespace

Family XclipseFamily() { return {"Xclipse", Recognizes, Policy, kProfiles}; }

}  // namespace onnxcl::ops
