#pragma once

#include <optional>
#include <vector>

#include "runtime/cl/program.h"
#include "runtime/cl/queue.h"
#include "runtime/planner/plan.h"

namespace onnxcl::executor {

// Where a storage is in one run.
struct Location {
  const ocl::Buffer* buffer = nullptr;
  int64_t offset = 0;
};

int64_t AlignStorage(int64_t bytes);
// The storages that the launch names, some perhaps twice.
std::vector<int> StoragesOf(const planner::Launch& launch);
bool HasWork(const planner::Launch& launch, Span<int64_t> dims);
// Throws kLimit if a size does not fit the kernel's 32-bit argument.
void CheckArgumentRanges(const planner::Launch& launch, Span<int64_t> dims);

// The kernel object of one launch. It remembers its arguments and sets only those that change.
class BoundKernel {
 public:
  // `launch` must outlive this.
  BoundKernel(const planner::Launch& launch, const ocl::Program& program);

  // `locations` has one entry for each storage. The event is null unless the queue profiles.
  ocl::Owned<cl_event> Enqueue(ocl::Queue& queue, Span<Location> locations, Span<int64_t> dims);

 private:
  void SetArguments(ocl::Queue& queue, Span<Location> locations, Span<int64_t> dims);
  void SetBuffer(size_t index, const ocl::Buffer* buffer);
  void SetImage(size_t index, ocl::Queue& queue, const ocl::Buffer& buffer,
                const ocl::ImageShape& shape);
  void SetNumber(size_t& index, uint64_t bits, size_t size);
  void SetPackedNumbers(size_t index);
  void Set(size_t index, uint64_t identity, size_t size, const void* data);

  const planner::Launch* launch_;
  ocl::Owned<cl_kernel> kernel_;
  // For each kernel argument, what tells its present value from any other.
  std::vector<std::optional<uint64_t>> identities_;
  // With Launch::packs_numbers: those of this launch, and those that the kernel holds.
  std::vector<uint64_t> numbers_;
  std::vector<uint64_t> numbers_set_;
};

}  // namespace onnxcl::executor
