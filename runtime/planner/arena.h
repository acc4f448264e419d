#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "runtime/base/span.h"

namespace onnxcl::planner {

// Memory that is in use from step `first` to step `last`, both included.
struct Block {
  int64_t bytes = 0;
  int first = 0;
  int last = 0;
  // Has a buffer to itself while it is in use. An image starts where its buffer does, and OpenCL
  // does not define a write to that buffer, even elsewhere, while the image is read.
  bool is_image = false;
};

struct Placement {
  int buffer = 0;
  int64_t offset = 0;
};

struct ArenaLayout {
  // One for each block.
  std::vector<Placement> placements;
  std::vector<int64_t> buffer_bytes;
  int64_t total_bytes = 0;
  // The most bytes in use at one step, which no layout can beat.
  int64_t lower_bound_bytes = 0;
};

// Places blocks so that those in use together do not overlap, in buffers of at most
// `max_buffer_bytes`, which no block may exceed. Offsets are sums of block sizes, so they are as
// aligned as those are. Takes near-linear time.
ArenaLayout PlanArena(Span<Block> blocks,
                      int64_t max_buffer_bytes = std::numeric_limits<int64_t>::max());

}  // namespace onnxcl::planner
