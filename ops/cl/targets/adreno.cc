// Qualcomm's Adreno GPUs. Nothing here was measured on one.

#include "absl/strings/match.h"
#include "ops/cl/targets/family.h"

namespace onnxcl::ops {
namespace {

constexpr Profile kProfiles[] = {
    {"Adreno-640", 2, 1024, 32, 16384, 64, "cl_khr_fp16 cl_khr_subgroups"},
    {"Adreno-740", 6, 1024, 32, 16384, 64,
     "cl_khr_fp16 cl_khr_subgroups cl_khr_subgroup_shuffle cl_qcom_dot_product8"},
    {"Freedreno-740", 6, 1024, 32, 16384, 64, "cl_khr_fp16 cl_khr_integer_dot_product", 0,
     kRusticl},
};

// Mesa calls them FD740 and the like, and its older releases give "freedreno" as the vendor.
bool Recognizes(const ocl::DeviceInfo& /*device*/, const std::string& text) {
  return absl::StrContains(text, "adreno") || absl::StrContains(text, "qualcomm") ||
         absl::StrContains(text, "freedreno") || absl::StartsWith(text, "fd6") ||
         absl::StartsWith(text, "fd7");
}

// Only images are read through the first-level cache, which makes a wider block affordable.
BlockRule BlocksFor(const BlockProblem& problem, const ocl::DeviceInfo& /*limits*/) {
  const int k0 = IsInteger(problem.dtype) ? 16 : 4;
  return {.in_buffer = {4, 4, k0}, .in_image = Blocks{4, 8, k0}};
}

TargetPolicy Policy(const ocl::DeviceInfo& /*limits*/) {
  TargetPolicy policy;
  policy.subgroup_width = 64;
  policy.image_reads = Use::kByDefault;
  policy.gemm.blocks = BlocksFor;
  return policy;
}

}  // namespace

// Its screen is reported to stutter unless the queue is flushed every few layers.
Family AdrenoFamily() { return {"Adreno", Recognizes, Policy, kProfiles, Hardware::kPhoneGpu, 4}; }

}  // namespace onnxcl::ops
