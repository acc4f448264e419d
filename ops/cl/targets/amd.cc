// AMD's GPUs. Nothing here was measured on one.

#include "absl/strings/match.h"
#include "ops/cl/targets/family.h"

namespace onnxcl::ops {
namespace {

constexpr Profile kProfiles[] = {{"AMD", 40, 256, 64, 16384, 256, "cl_khr_fp16"}};

bool Recognizes(const ocl::DeviceInfo& /*device*/, const std::string& text) {
  return absl::StrContains(text, "advanced micro devices") || absl::StrContains(text, "amd");
}

TargetPolicy Policy(const ocl::DeviceInfo& /*limits*/) { return DesktopGpuPolicy(); }

}  // namespace

Family AmdFamily() { return {"AMD", Recognizes, Policy, kProfiles, Hardware::kDesktopGpu}; }

}  // namespace onnxcl::ops
