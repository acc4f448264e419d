// Imagination's PowerVR GPUs. Nothing here was measured on one.

#include "absl/strings/match.h"
#include "ops/cl/targets/family.h"

namespace onnxcl::ops {
namespace {

constexpr Profile kProfiles[] = {{"PowerVR-BXM", 1, 512, 16, 16384, 32, "cl_khr_fp16"}};

bool Recognizes(const ocl::DeviceInfo& /*device*/, const std::string& text) {
  return absl::StrContains(text, "powervr") || absl::StrContains(text, "imagination");
}

// As on Adreno, the texture cache is the quickest way to memory.
BlockRule BlocksFor(const BlockProblem& problem, const ocl::DeviceInfo& /*limits*/) {
  const int k0 = IsInteger(problem.dtype) ? 16 : 4;
  return {.in_buffer = {4, 4, k0}, .in_image = Blocks{4, 8, k0}};
}

TargetPolicy Policy(const ocl::DeviceInfo& /*limits*/) {
  TargetPolicy policy;
  policy.subgroup_width = 32;
  policy.image_reads = Use::kByDefault;
  policy.gemm.blocks = BlocksFor;
  return policy;
}

}  // namespace

Family PowerVrFamily() { return {"PowerVR", Recognizes, Policy, kProfiles}; }

}  // namespace onnxcl::ops
