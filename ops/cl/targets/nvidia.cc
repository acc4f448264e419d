// NVIDIA's GPUs, as measured on an H100.

#include "ops/cl/targets/family.h"

namespace onnxcl::ops {
namespace {

constexpr Profile kProfiles[] = {
    {"A100", 108, 1024, 48, 32768, 0, "", 80},
    {"H100", 132, 1024, 48, 32768, 0, "", 90},
};

constexpr int kAmpere = 80;
constexpr int kHopper = 90;

bool Recognizes(const ocl::DeviceInfo& device, const std::string& /*text*/) {
  return device.nvidia_capability > 0;
}

// The driver reports 48 KB, but runs kernels that declare as much as a multiprocessor has.
int64_t LocalKilobytes(int capability) {
  if (capability < kAmpere) return 0;
  return capability == kAmpere ? 163 : capability == kHopper ? 227 : 99;
}

TargetPolicy Policy(const ocl::DeviceInfo& limits) {
  const int capability = limits.nvidia_capability;
  TargetPolicy policy = DesktopGpuPolicy();
  policy.group_size = 128;
  policy.packs_numbers = true;
  policy.wide_half_rows = true;
  policy.most_narrow_elements = 2048;
  policy.excitation_group_size = 1024;
  policy.most_excitation_elements = 360 << 10;
  policy.tensor_cores = capability >= kAmpere;
  policy.warp_group_tensor_cores = capability == kHopper;
  policy.unreported_local_memory_bytes = LocalKilobytes(capability) << 10;
  if (capability == kHopper) {
    // In a chain, its three layers are quicker apart.
    policy.fused_excitation = Use::kIfTuned;
    policy.chains = {.groups = limits.compute_units,
                     .group_size = 512,
                     .local_bytes = 200 << 10,
                     .lockstep_items = policy.subgroup_width,
                     .fewest_launches = 6,
                     .most_items = int64_t{1536} * limits.compute_units,
                     .most_work = 2'000'000'000,
                     .least_part_work = 50'000};
  }
  policy.most_items_in_shared_program = int64_t{2048} * limits.compute_units;
  policy.gemm.copies_asynchronously = capability >= kAmpere;
  policy.gemm.winograd_takes_halves = !policy.tensor_cores;
  // The compiler fits a kernel's registers to its required size; the driver's figure is advice.
  policy.driver.kernels_limit_group_size = false;
  policy.driver.builds_ptx = capability >= kAmpere;
  return policy;
}

}  // namespace

Family NvidiaFamily() { return {"NVIDIA", Recognizes, Policy, kProfiles, Hardware::kDesktopGpu}; }

}  // namespace onnxcl::ops
