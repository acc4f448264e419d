// HiSilicon's Maleoon GPUs. Nothing here was measured on one.

#include "absl/strings/match.h"
#include "ops/cl/targets/family.h"

namespace onnxcl::ops {
namespace {

constexpr Profile kProfiles[] = {{"Maleoon-910", 4, 512, 32, 16384, 64, "cl_khr_fp16"}};

bool Recognizes(const ocl::DeviceInfo& /*device*/, const std::string& text) {
  return absl::StrContains(text, "maleoon");
}

// Little is published of them, so these are the blocks that suit every other phone.
BlockRule BlocksFor(const BlockProblem& /*problem*/, const ocl::DeviceInfo& /*limits*/) {
  return {.in_buffer = {4, 4, 4}, .in_image = Blocks{4, 4, 4}};
}

TargetPolicy Policy(const ocl::DeviceInfo& /*limits*/) {
  TargetPolicy policy;
  policy.gemm.blocks = BlocksFor;
  return policy;
}

}  // namespace

Family MaleoonFamily() { return {"Maleoon", Recognizes, Policy, kProfiles}; }

}  // namespace onnxcl::ops
