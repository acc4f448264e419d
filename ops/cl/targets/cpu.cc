// CPUs of any make, as measured on PoCL with AVX2.

#include <algorithm>

#include "ops/cl/targets/family.h"

namespace onnxcl::ops {
namespace {

constexpr Profile kProfiles[] = {{"CPU", 8, 1024, 32, 8192, 0}};

bool Recognizes(const ocl::DeviceInfo& device, const std::string& /*text*/) {
  return device.type == ocl::DeviceType::kCpu;
}

// About twelve vector registers of sums, with each element of `a` broadcast from memory.
BlockRule BlocksFor(const BlockProblem& problem, const ocl::DeviceInfo& limits) {
  const int64_t columns = problem.columns;
  Blocks blocks = {6, 16, 1};
  if (columns <= 8) {
    blocks = {8, columns == 1 ? 1 : columns <= 4 ? 4 : 8, 1};
  } else if (columns == 24) {
    blocks = {4, 24, 1};
  } else if (limits.native_float_width >= 16) {
    // Wide blocks are quicker by more than the quarter that they may waste.
    const bool fills_wide = 4 * RoundUp(columns, 32).hint() <= 5 * RoundUp(columns, 16).hint();
    blocks = fills_wide ? Blocks{6, 32, 1} : Blocks{7, 16, 1};
  }
  // As few blocks as before, but evenly filled.
  const Dim rows = std::max<int64_t>(problem.rows, 1);
  blocks.m0 = static_cast<int>(CeilDiv(rows, CeilDiv(rows, blocks.m0)).hint());
  // Halves are widened a vector at a time.
  if (problem.dtype == DType::kFloat16) blocks.k0 = 4;
  return {.in_buffer = blocks, .shrinks = false};
}

GemmPolicy Products() {
  GemmPolicy gemm;
  gemm.blocks = BlocksFor;
  gemm.block_candidates.clear();
  for (const auto& [m0, n0] : {std::pair{6, 16}, {5, 16}, {4, 24}, {8, 8}, {3, 32}, {6, 32}}) {
    gemm.block_candidates.push_back({{"m0", m0}, {"n0", n0}});
  }
  gemm.group_size = 1;
  gemm.transposes_in_registers = false;
  // Three quarters of the smallest common second-level cache.
  gemm.band_cache_bytes = 192 << 10;
  gemm.reshaped = Use::kNever;
  gemm.tiled = Use::kNever;
  gemm.winograd_takes_halves = false;
  gemm.winograd_lanes = 8;
  gemm.tap_folding = TapFolding::kByOverlap;
  return gemm;
}

TargetPolicy Policy(const ocl::DeviceInfo& limits) {
  TargetPolicy policy;
  policy.subgroup_width = 1;
  policy.items_cooperate = false;
  policy.coalesces_loads = false;
  policy.fewest_lanes = policy.most_lanes = 16;
  policy.short_row_lanes = 8;
  policy.shortest_row_part = 1 << 14;
  policy.walks_pixels = true;
  policy.shares_packing_programs = false;
  policy.fused_attention = policy.fused_windows = policy.fused_excitation = Use::kNever;
  policy.image_reads = Use::kNever;
  policy.split_attention.groups_per_unit = 2;
  policy.gemm = Products();
  // PoCL hands its first thread several groups at once, so there are more groups than threads.
  policy.chains = {.groups = 4 * int64_t{limits.compute_units},
                   .local_bytes = 64 << 10,
                   .most_items = INT32_MAX,
                   .most_work = 250'000'000,
                   .least_part_work = 200'000,
                   .fewest_group_parts = 16};
  const bool is_pocl = limits.platform == "Portable Computing Language";
  policy.driver = {.kernels_limit_group_size = false,
                   .groups_are_coherent = true,
                   .unrolls_stores = false,
                   .groups_are_threads = is_pocl,
                   .intrinsics_folder = is_pocl ? "pocl" : nullptr};
  return policy;
}

}  // namespace

Family CpuFamily() { return {"CPU", Recognizes, Policy, kProfiles, Hardware::kCpu}; }

}  // namespace onnxcl::ops
