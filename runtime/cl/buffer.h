#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "runtime/base/tensor.h"
#include "runtime/cl/device_info.h"
#include "runtime/cl/driver.h"

namespace onnxcl::ocl {

// A 2D image of 4-channel pixels, whose rows follow each other without gaps. With a height of 0 it
// is an image1d_buffer_t.
struct ImageShape {
  DType dtype;
  size_t width;
  size_t height;

  auto operator<=>(const ImageShape&) const = default;
};

class Buffer final : public DeviceMemory {
 public:
  // Who may touch the contents now.
  struct Use {
    // It is mapped for the host whenever no stream has it.
    bool is_shared = false;
    std::atomic<std::byte*> address = nullptr;
    // The stream that has it until its next wait, if others must keep away.
    std::atomic<const void*> stream = nullptr;
  };

  Buffer(Owned<cl_mem> memory, cl_context context, int64_t bytes, bool pooled = false);

  cl_mem handle() const { return memory_.get(); }
  cl_context context() const { return context_; }
  int64_t bytes() const { return bytes_; }
  // Came from BufferPool::Acquire.
  bool pooled() const { return pooled_; }
  // Never reused, whereas a freed buffer's handle may be.
  uint64_t id() const { return id_; }
  Use& use() const { return use_; }

  // The contents as a read-only image, made on first use: over the same memory, or if `fill` is
  // set, in memory of its own that `fill` must have written when it returns. Thread-safe.
  cl_mem Image(const ImageShape& shape, const std::function<void(cl_mem)>& fill = {}) const;
  // A sub-buffer, usually the same one for the same range. Thread-safe.
  std::shared_ptr<const Buffer> Part(int64_t offset, int64_t bytes) const;

 private:
  Owned<cl_mem> memory_;
  cl_context context_;
  int64_t bytes_;
  bool pooled_;
  uint64_t id_;
  mutable Use use_;
  mutable std::mutex views_mutex_;
  mutable std::map<ImageShape, Owned<cl_mem>> images_;
  mutable std::map<std::pair<int64_t, int64_t>, std::shared_ptr<const Buffer>> parts_;
};

// That of a device tensor.
inline std::shared_ptr<Buffer> BufferOf(const Tensor& tensor) {
  return std::static_pointer_cast<Buffer>(tensor.buffer());
}

// The source of all device memory. Thread-safe. Buffers may outlive it.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  BufferPool(cl_context context, const DeviceInfo& device);

  // For memory that is kept long: exactly `bytes`, freed with its last reference.
  std::shared_ptr<Buffer> Allocate(int64_t bytes, cl_mem_flags flags = CL_MEM_READ_WRITE);
  // At least `bytes`. It becomes a spare with its last reference, and any thread may get it next,
  // so keep it until the commands that use it have ended.
  std::shared_ptr<Buffer> Acquire(int64_t bytes);
  void FreeSpares();

  // The size of a new buffer that Acquire would make.
  int64_t SizeClass(int64_t bytes) const;
  // The largest buffer that may stand in for one of `bytes`.
  static int64_t LargestFor(int64_t bytes);

  int64_t allocations() const { return allocations_; }
  int64_t bytes_allocated() const { return bytes_allocated_; }

 private:
  struct Spare {
    std::unique_ptr<Buffer> buffer;
    uint64_t return_number;
  };

  std::unique_ptr<Buffer> CreateBuffer(int64_t bytes, cl_mem_flags flags, bool pooled);
  std::unique_ptr<Buffer> TakeSpare(int64_t bytes);
  void ShrinkSpares(int64_t limit);
  std::shared_ptr<Buffer> Lend(std::unique_ptr<Buffer> buffer);
  void TakeBack(std::unique_ptr<Buffer> buffer);

  cl_context context_;
  int64_t max_allocation_bytes_;
  cl_mem_flags common_flags_;
  std::atomic<int64_t> allocations_ = 0;
  std::atomic<int64_t> bytes_allocated_ = 0;

  std::mutex mutex_;
  // By size and id, so that runs that repeat get the same buffers and keep their kernel arguments.
  std::map<std::pair<int64_t, uint64_t>, Spare> spares_;
  uint64_t returns_ = 0;
  int64_t spare_bytes_ = 0;
  int64_t peak_lent_bytes_ = 0;
  int64_t lent_bytes_ = 0;
};

}  // namespace onnxcl::ocl
