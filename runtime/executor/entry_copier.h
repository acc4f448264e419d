#pragma once

#include <memory>
#include <vector>

#include "runtime/cl/program.h"
#include "runtime/cl/queue.h"

namespace onnxcl::executor {

// A tensor as [batch][runs][entries][entry_size], where the entries lie along a cache's axis.
struct EntryShape {
  EntryShape(const Extents& extents, int axis);
  int64_t Bytes(DType dtype, int64_t entries) const;

  int64_t batch = 1;
  int64_t runs = 1;
  int64_t entry_size = 1;
};

// Memory in which each run has room for `capacity` entries. Without a buffer it reads as zeros.
struct EntryMemory {
  std::shared_ptr<ocl::Buffer> buffer;
  DType dtype = DType::kFloat32;
  int64_t capacity = 0;
};

// An entry's number for each batch item.
using Positions = std::vector<int64_t>;

// Moves entries between caches of any capacity, and between float32 and float16.
class EntryCopier {
 public:
  explicit EntryCopier(const ocl::Device& device) : device_(device) {}

  // Builds the program now, rather than in the middle of a text.
  void Prepare();
  // Queues the entries from `first` up to `end`; a range may be empty or backwards.
  void Copy(ocl::Queue& queue, const EntryShape& shape, const EntryMemory& from,
            const EntryMemory& to, const Positions& first, const Positions& end);
  int64_t launches() const { return launches_; }

 private:
  const ocl::Device& device_;
  ocl::Owned<cl_kernel> kernel_;
  size_t group_size_ = 1;
  int64_t launches_ = 0;
};

}  // namespace onnxcl::executor
