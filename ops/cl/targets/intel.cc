// Intel's GPUs. Nothing here was measured on one.

#include "absl/strings/match.h"
#include "ops/cl/targets/family.h"

namespace onnxcl::ops {
namespace {

constexpr Profile kProfiles[] = {
    {"Intel", 96, 256, 64, 16384, 4,
     "cl_khr_fp16 cl_khr_subgroups cl_khr_subgroup_shuffle cl_khr_integer_dot_product"}};

bool Recognizes(const ocl::DeviceInfo& /*device*/, const std::string& text) {
  return absl::StrContains(text, "intel");
}

TargetPolicy Policy(const ocl::DeviceInfo& /*limits*/) {
  TargetPolicy policy = DesktopGpuPolicy();
  policy.subgroup_width = 16;
  return policy;
}

}  // namespace

Family IntelFamily() { return {"Intel", Recognizes, Policy, kProfiles, Hardware::kDesktopGpu}; }

}  // namespace onnxcl::ops
