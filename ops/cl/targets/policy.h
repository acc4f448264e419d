#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ops/cl/targets/tiles.h"
#include "runtime/base/dim.h"
#include "runtime/base/dtype.h"
#include "runtime/cl/device_info.h"
#include "runtime/planner/plan.h"

// All that operators know about a kind of device. The defaults suit an unknown mobile GPU.
namespace onnxcl::ops {

// How readily a variant is used. --variant can force it in any case.
enum class Use { kNever, kIfTuned, kByDefault };

// A work-item makes m0 x n0 results, k0 channels at a step.
struct Blocks {
  int m0;
  int n0;
  int k0;
};

// What a table of blocks is looked up by. Sizes that vary between runs count as large.
struct BlockProblem {
  // Of the left operand: float32, float16 or an 8-bit integer.
  DType dtype;
  // Halves stay halves in registers, where they take half the room.
  bool multiplies_halves;
  // Their sums then need floats beside them.
  bool settles_halves;
  int64_t rows;
  int64_t columns;
  Dim channels;
  bool left_is_transposed;
  bool right_is_transposed;
  // A convolution's output extents, 1 where they vary, and its strides. Empty for a MatMul.
  std::vector<int64_t> extents;
  std::vector<int64_t> strides;
};

struct BlockRule {
  Blocks in_buffer = {4, 4, 4};
  // If set, weights go in an image where that is a view of their buffer.
  std::optional<Blocks> in_image;
  // Whether each side is halved until it fits the problem.
  bool shrinks = true;
};

// How a window's last axis of taps becomes more channels, for images that have only a few.
enum class TapFolding {
  kNone,
  // Each output pixel gets its own copy of its taps, in whole 16-byte chunks.
  kIntoChunks,
  // Neighbouring pixels overlap in one copy, which needs cheap unaligned loads.
  kByOverlap,
};

// Values for some of a variant's parameters.
using Parameters = std::map<std::string, int>;
// Blocks, group sizes and images around a GPU's usual ones.
std::vector<Parameters> GpuBlockCandidates();

struct GemmPolicy {
  // Products in registers.
  BlockRule (*blocks)(const BlockProblem&, const ocl::DeviceInfo& limits) =
      [](const BlockProblem&, const ocl::DeviceInfo&) { return BlockRule(); };
  // What the tuner tries instead.
  std::vector<Parameters> block_candidates = GpuBlockCandidates();
  int group_size = 64;
  // If false, a transposed right operand is packed rather than turned for every block of rows.
  bool transposes_in_registers = true;
  // If false, the Khronos dot product is quick only for operands of one sign.
  bool dots_mix_signs = true;
  // If above 0, rows are taken in bands that stay in a cache of this size.
  int64_t band_cache_bytes = 0;

  Use reshaped = Use::kIfTuned;
  // The default h0.
  int reshaped_column_stack = 8;

  // Products in local memory. By default, they also serve block-quantized products of many rows.
  Use tiled = Use::kIfTuned;
  TileTable tile_table = H100Tiles();
  // If false, a copy into local memory waits for its load, so tiles wait in registers instead.
  bool copies_asynchronously = false;

  // The tuner tries Winograd in any case.
  bool winograd_takes_halves = true;
  // The most channels in a transform's vectors; a tile of wider ones would not fit in registers.
  int winograd_lanes = 1;
  // The time to move one transformed element, in floating-point operations.
  double winograd_flops_per_move = 32;

  TapFolding tap_folding = TapFolding::kNone;
  // Narrow groups of a convolution are joined up to this many channels, to fill a tile.
  int joined_group_channels = 0;
};

// Matrix-vector and block-quantized products, where `slices` work-items share the channels.
struct FewRowsPolicy {
  int group_size = 64;
  int most_slices = 16;
  // Where the columns alone are too few to fill the device.
  int most_slices_if_narrow = 16;
  // Columns of one work-item, which share its loads of the left operand.
  int fewest_columns = 2;
  // Rows of one work-item of a block-quantized product.
  int most_block_rows = 4;
  int most_half_block_rows = 4;

  // The rest is for the few_rows variant. 16-byte loads that a work-item starts before it waits.
  int loads_in_flight = 2;
  int most_group_size = 128;
  int fewest_slices = 4;
  // Work-items that keep a compute unit's memory busy.
  int items_per_unit = 2048;
  // Rows that a work-item takes through the weights at once.
  int most_streamed_rows = 2;
  // Channels of the rows that are in local memory at a time.
  int staged_channels = 1024;
};

// Attention that takes the queries of a key head together, and splits their keys.
struct SplitAttentionPolicy {
  int decoding_group_size = 128;
  int prompt_group_size = 64;
  // Keys that a work-item of a prompt multiplies at once.
  int prompt_keys = 2;
  // A work-item's sums, up to which it takes 8 columns of halves instead of 4.
  int most_wide_sums = 16;
  // Work-groups that keep a compute unit busy.
  int groups_per_unit = 1;
};

// These describe the device that runs the plan, whatever --target names.
struct DriverQuirks {
  // A built kernel may allow smaller work-groups than the device does.
  bool kernels_limit_group_size = true;
  // Work-groups of one launch see each other's writes with plain OpenCL C.
  bool groups_are_coherent = false;
  // If false, loops over a block's results stay loops, which build sooner but index private memory.
  bool unrolls_stores = true;
  bool builds_ptx = false;
  // Work-groups are run by the system's threads, and kernels have Clang's atomic built-ins.
  bool groups_are_threads = false;
  // A folder of cl_kernels whose files replace their namesakes in intrinsics/.
  const char* intrinsics_folder = nullptr;
};

struct TargetPolicy {
  // For kernels whose work-items are independent.
  int group_size = 64;
  // Work-items that execute in lockstep.
  int subgroup_width = 16;
  // Whether a group's work-items run at once, and so gain from sharing a sum. If false, one
  // work-item takes a whole row, block or sequence, in vectors of `most_lanes`.
  bool items_cooperate = true;
  // Whether neighbouring work-items should read neighbouring addresses.
  bool coalesces_loads = true;

  // A work-item's vectors hold `vector_bits`, within these numbers of lanes.
  int vector_bits = 128;
  int fewest_lanes = 2;
  int most_lanes = 8;
  // The lanes for a short row that is longer than this but has no whole number of vectors.
  int short_row_lanes = 1;
  // With up to this many for each compute unit, halves take no more lanes than floats: work-items
  // that would be idle finish sooner than wider vectors.
  int64_t most_narrow_elements = 0;

  // Rows of halves are read eight at a time, which takes twice the registers of four.
  bool wide_half_rows = false;
  // A long row is cut into parts of at least this many steps, to repay a second launch.
  int64_t shortest_row_part = 16;
  // A window's work-item walks along a row of pixels, instead of taking a small block.
  bool walks_pixels = false;
  // Constants are prepared by a few plain programs, because building takes longer than running.
  bool shares_packing_programs = true;
  // Launches of up to this many work-items take as arguments what larger ones have as defines: for
  // compilers that take longer to build a kernel than it takes to run thousands of times.
  int64_t most_items_in_shared_program = 0;
  // See Launch::packs_numbers.
  bool packs_numbers = false;

  bool tensor_cores = false;
  // Tensor cores that four warps drive together.
  bool warp_group_tensor_cores = false;
  // Local memory that a kernel may declare although the driver reports less.
  int64_t unreported_local_memory_bytes = 0;

  // In tiles of queries and keys in local memory.
  Use fused_attention = Use::kIfTuned;
  // A depthwise convolution and its pointwise neighbour in one kernel.
  Use fused_windows = Use::kByDefault;
  // Squeeze-and-excite in one kernel.
  Use fused_excitation = Use::kByDefault;
  int excitation_group_size = 256;
  // One compute unit does all of it, and reads these many weights, or as many elements to pool, in
  // about the time of the launches that it saves.
  int64_t most_excitation_elements = 64 << 10;
  // Activations are read through an image over their buffer.
  Use image_reads = Use::kIfTuned;
  std::optional<planner::ChainLimits> chains;
  GemmPolicy gemm;
  FewRowsPolicy few_rows;
  SplitAttentionPolicy split_attention;
  DriverQuirks driver;
};

// The start for GPUs with fast local memory and thousands of work-items in flight.
TargetPolicy DesktopGpuPolicy();

}  // namespace onnxcl::ops
