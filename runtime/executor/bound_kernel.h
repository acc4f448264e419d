#pragma once

#include <optional>
#include <vector>

#include "runtime/cl/program.h"
#include "runtime/cl/queue.h"
#include "runtime/planner/plan_queries.h"

namespace onnxcl::executor {

// Where a storage is in one run.
struct Location {
  const ocl::Buffer* buffer = nullptr;
  int64_t offset = 0;
};

ocl::Range RangeOf(const planner::Launch& launch, Span<int64_t> dims);

// A kernel takes the first `size` bytes of `bits`.
struct Number {
  uint64_t bits;
  size_t size;
};
// For any argument but an image; a buffer's is its offset. `position` is the launch's.
Number NumberOf(const planner::Argument& argument, int64_t position, Span<Location> locations,
                Span<int64_t> dims);

// The kernel object of one launch. It remembers its arguments and sets only those that change.
class BoundKernel {
 public:
  // `launch` must outlive this. `position` is its place in its list.
  BoundKernel(const planner::Launch& launch, int64_t position, const ocl::Program& program);

  // `locations` has one entry for each storage. The event is null unless the queue profiles.
  ocl::Owned<cl_event> Enqueue(ocl::Queue& queue, Span<Location> locations, Span<int64_t> dims);
  // Only a part of the launch, or one of its repeats.
  ocl::Owned<cl_event> Enqueue(ocl::Queue& queue, Span<Location> locations, Span<int64_t> dims,
                               const ocl::Range& range);
  cl_kernel kernel() const { return kernel_.get(); }

 private:
  void SetArguments(ocl::Queue& queue, Span<Location> locations, Span<int64_t> dims);
  void SetEachArgument(ocl::Queue& queue, Span<Location> locations, Span<int64_t> dims);
  // The buffers that hold the most operands.
  void ChooseAnchors(Span<Location> locations);
  // 0 unless the buffer is an anchor.
  uint64_t AnchorMark(const ocl::Buffer* buffer) const;
  void SetBuffer(size_t index, const ocl::Buffer* buffer);
  void SetImage(size_t index, ocl::Queue& queue, const ocl::Buffer& buffer,
                const ocl::ImageShape& shape);
  void SetNumber(size_t& index, uint64_t bits, size_t size);
  void SetPackedNumbers(size_t index);
  void Set(size_t index, uint64_t identity, size_t size, const void* data);

  const planner::Launch* launch_;
  int64_t position_;
  ocl::Owned<cl_kernel> kernel_;
  // All that the arguments depend on, and its values when they were set.
  std::vector<int> storages_;
  std::vector<Dim> varying_sizes_;
  std::optional<std::vector<int64_t>> key_;
  std::vector<int64_t> key_in_making_;
  std::vector<const ocl::Buffer*> anchors_;
  // For each kernel argument, what tells its present value from any other.
  std::vector<std::optional<uint64_t>> identities_;
  // With Launch::packs_numbers: those of this launch, and those that the kernel holds.
  std::vector<uint64_t> numbers_;
  std::vector<uint64_t> numbers_set_;
};

}  // namespace onnxcl::executor
