#pragma once

#include <map>
#include <memory>
#include <unordered_set>
#include <vector>

#include "runtime/base/tensor.h"
#include "runtime/cl/queue.h"
#include "runtime/executor/entry_copier.h"

namespace onnxcl::executor {

// Zeroes the bits of a packed host tensor's last byte that belong to no element.
void ClearUnusedBits(Tensor& tensor);

// A context's queue, with everything that must stay alive until its commands have ended.
class Stream {
 public:
  explicit Stream(const ocl::Device& device);
  ~Stream();

  ocl::Queue& queue() { return profiling_ ? *profiling_queue_ : queue_; }
  // Only while nothing is queued.
  void SetProfiling(bool profiling);

  // A pool buffer that is kept until the next wait.
  std::shared_ptr<ocl::Buffer> NewBuffer(int64_t bytes);
  // Lets NewBuffer reuse the buffers that only queued commands still need; the queue is in order.
  void RecycleBuffers();
  // Queues a host tensor's upload. A device tensor is used in place if kernels can read it there.
  // A new buffer has at least `least_bytes`.
  std::shared_ptr<ocl::Buffer> Upload(const Tensor& tensor, int64_t least_bytes = 0);
  // The tensor has its elements after the next wait.
  Tensor Download(const ocl::Buffer& buffer, DType dtype, Extents extents);
  // A device tensor's elements, dense, in a buffer that is kept until the next wait.
  std::shared_ptr<ocl::Buffer> Hold(const Tensor& tensor);
  // Keeps memory until the next wait. Throws if `buffer`, where it lies, is another device's.
  void Hold(std::shared_ptr<DeviceMemory> memory, const ocl::Buffer& buffer);
  EntryCopier& copier() { return copier_; }

  void Wait();
  // Wait, after a failure: downloads are dropped.
  void Abandon() noexcept;

  int64_t waits() const;
  size_t held_count() const { return buffers_.size() + recycled_.size() + uploads_.size(); }

 private:
  struct PendingDownload {
    Tensor tensor;
    // Null if the device writes straight into the tensor.
    const std::byte* staged;
  };

  void RequireOwn(const ocl::Buffer& buffer) const;
  void Write(const ocl::Buffer& buffer, const Tensor& tensor);
  // Null if there is no room before the next wait.
  std::byte* TakeStaging(int64_t bytes);
  void GrowStaging();
  void FreeStaging() noexcept;
  void Forget() noexcept;

  const ocl::Device& device_;
  ocl::Queue queue_;
  std::unique_ptr<ocl::Queue> profiling_queue_;
  bool profiling_ = false;
  EntryCopier copier_;

  std::unordered_set<std::shared_ptr<ocl::Buffer>> buffers_;
  std::multimap<int64_t, std::shared_ptr<ocl::Buffer>> recycled_;  // By size.
  std::vector<std::shared_ptr<DeviceMemory>> held_;
  std::vector<Tensor> uploads_;
  std::vector<PendingDownload> downloads_;

  // Pinned host memory, which a discrete GPU reaches sooner than pageable memory.
  std::shared_ptr<ocl::Buffer> staging_;
  std::byte* staging_address_ = nullptr;
  int64_t staging_wanted_ = 0;
};

}  // namespace onnxcl::executor
