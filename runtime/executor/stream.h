#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "runtime/base/error.h"
#include "runtime/base/tensor.h"
#include "runtime/cl/queue.h"
#include "runtime/executor/entry_copier.h"
#include "runtime/executor/pacer.h"

namespace onnxcl::executor {

// Zeroes the bits of a packed host tensor's last byte that belong to no element.
void ClearUnusedBits(Tensor& tensor);

// The queue of one or more contexts, with everything that must stay alive until its commands have
// ended. For one thread at a time.
class Stream {
 public:
  // `queue` is the application's own cl_command_queue, or null.
  explicit Stream(const ocl::Device& device, const ocl::Pacing& pacing = {}, void* queue = nullptr);
  ~Stream();

  const ocl::Device& device() const { return device_; }
  ocl::Queue& queue() { return profiling_ ? *profiling_queue_ : queue_; }
  // Only while nothing is queued.
  void SetProfiling(bool profiling);

  // A pool buffer that is kept until the next wait.
  std::shared_ptr<ocl::Buffer> NewBuffer(int64_t bytes);
  // Before more work. Waits if very much is queued, and lets NewBuffer reuse the buffers that only
  // queued commands still need; the queue is in order.
  void MakeRoom();
  // Queues a host tensor's upload. A device tensor is used in place if kernels can read it there.
  // A new buffer has at least `least_bytes`.
  std::shared_ptr<ocl::Buffer> Upload(const Tensor& tensor, int64_t least_bytes = 0);
  // The tensor has its elements after the next wait.
  Tensor Download(const ocl::Buffer& buffer, DType dtype, Extents extents);
  // After the next wait `to` has the elements of `from`. Either may be on the host or the device.
  void Deliver(const Tensor& from, Tensor to);
  // A device tensor's elements, dense, in a buffer that is kept until the next wait.
  std::shared_ptr<ocl::Buffer> Hold(const Tensor& tensor);
  // Keeps memory until the next wait. Throws if `buffer`, where it lies, is another device's.
  void Hold(std::shared_ptr<DeviceMemory> memory, const ocl::Buffer& buffer);
  void Keep(std::shared_ptr<const void> object) { held_.push_back(std::move(object)); }
  EntryCopier& copier() { return copier_; }

  // For Storage::Kind::kFault and kCounters: zero between runs, so that they need not clear them.
  const ocl::Buffer& fault();
  const ocl::Buffer& counters();
  // The next wait throws if one of the plan's launches has met a bad index.
  void WatchFault(std::shared_ptr<const planner::Plan> plan);

  Pacer& pacer() { return pacer_; }
  // Gives the number since the last wait.
  int64_t CountLaunch() { return ++launches_since_wait_; }
  // Before the first plan runs: gives up slices or recordings that the driver gets wrong.
  void Probe();
  bool records() const { return records_; }
  void StopRecording(const std::string& cause);
  void CountReplay() { ++replays_; }

  // Ends work that is not waited for. Until the next wait, other streams refuse its `results`.
  void Leave(Span<Tensor> results);
  void Wait();
  // Wait, which also throws what an earlier one found wrong with work that was left.
  void Finish();
  // Wait, after a failure. Work that was left is completed, and other downloads are dropped.
  void Abandon() noexcept;

  int64_t waits() const;
  int64_t replays() const { return replays_; }

 private:
  // Of a download that passes through the staging memory.
  struct StagedPiece {
    void Copy() const { std::copy_n(from, bytes, to); }

    const std::byte* from;
    std::byte* to;
    int64_t bytes;
  };

  struct PendingFault {
    std::shared_ptr<const planner::Plan> plan;
    Tensor word;
  };

  void RequireOwn(const ocl::Buffer& buffer) const;
  void Claim(const std::shared_ptr<ocl::Buffer>& buffer);
  void MapShared();
  void Read(const ocl::Buffer& buffer, Tensor tensor);
  void CopyArrivingPieces();
  void Complete();
  void Drop() noexcept;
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
  Pacer pacer_;
  bool records_;
  bool is_probed_ = false;
  int64_t replays_ = 0;
  int64_t launches_since_wait_ = 0;

  std::unordered_set<std::shared_ptr<ocl::Buffer>> buffers_;
  std::multimap<int64_t, std::shared_ptr<ocl::Buffer>> recycled_;  // By size.
  std::vector<std::shared_ptr<const void>> held_;
  std::vector<Tensor> uploads_;
  std::vector<Tensor> downloads_;
  std::vector<StagedPiece> staged_;
  // Those of large tensors, each with the mark that follows its transfer.
  std::vector<std::pair<StagedPiece, ocl::Owned<cl_event>>> arriving_;
  // Those whose Buffer::Use names this stream, each with its address if it is being mapped.
  std::map<std::shared_ptr<ocl::Buffer>, std::byte*> claimed_;

  std::shared_ptr<ocl::Buffer> fault_;
  std::shared_ptr<ocl::Buffer> counters_;
  std::vector<PendingFault> pending_faults_;
  bool has_left_work_ = false;
  std::optional<Error> unreported_;

  // Pinned host memory, which a discrete GPU reaches sooner than pageable memory.
  std::shared_ptr<ocl::Buffer> staging_;
  std::byte* staging_address_ = nullptr;
  int64_t staging_wanted_ = 0;
};

}  // namespace onnxcl::executor
