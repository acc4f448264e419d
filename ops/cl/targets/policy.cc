#include "ops/cl/targets/policy.h"

namespace onnxcl::ops {

std::vector<Parameters> GpuBlockCandidates() {
  std::vector<Parameters> candidates;
  for (const int m0 : {1, 2, 3, 4, 5, 6, 8}) {
    for (const int n0 : {4, 8}) candidates.push_back({{"m0", m0}, {"n0", n0}});
  }
  for (const int k0 : {4, 8, 16}) candidates.push_back({{"k0", k0}});
  for (const int group : {16, 32, 128, 256}) candidates.push_back({{"group", group}});
  for (const int image : {0, 1}) candidates.push_back({{"image", image}});
  return candidates;
}

TargetPolicy DesktopGpuPolicy() {
  TargetPolicy policy;
  policy.subgroup_width = 32;
  policy.fused_attention = Use::kByDefault;
  policy.split_attention = {.decoding_group_size = 256,
                            .prompt_group_size = 128,
                            .most_wide_sums = 32,
                            .groups_per_unit = 2};
  policy.fused_windows = Use::kIfTuned;
  policy.gemm.reshaped = Use::kNever;
  policy.gemm.tiled = Use::kByDefault;
  policy.gemm.tap_folding = TapFolding::kIntoChunks;
  policy.gemm.winograd_lanes = 2;
  policy.gemm.winograd_flops_per_move = 64;
  policy.gemm.joined_group_channels = 32;
  policy.few_rows = {.group_size = 128,
                     .most_slices = 32,
                     .most_slices_if_narrow = 64,
                     .fewest_columns = 1,
                     .most_block_rows = 8,
                     .most_half_block_rows = 8,
                     .loads_in_flight = 8,
                     .most_group_size = 512,
                     .fewest_slices = 16,
                     .items_per_unit = 1024,
                     .most_streamed_rows = 4,
                     .staged_channels = 8192};
  return policy;
}

}  // namespace onnxcl::ops
