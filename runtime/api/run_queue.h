#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>

#include "runtime/cl/device.h"
#include "runtime/frames/frame.h"

namespace onnxcl {

namespace executor {
class Stream;
}
namespace frames {
class Converter;
}

// Totals since the queue was made.
struct QueueStatistics {
  int64_t waits = 0;
  // To, from and within the device.
  int64_t copies = 0;
  int64_t copied_bytes = 0;
  int64_t replays = 0;
  int64_t imported_frames = 0;
};

// Work for a device, done in order, from any number of contexts. Calls take turns. Host memory that
// work reads or writes must stay until the next wait. Without a device, work is done at once.
class RunQueue : public std::enable_shared_from_this<RunQueue> {
 public:
  // The right to use the stream. It may end on another thread.
  using Turn = std::unique_ptr<RunQueue, void (*)(RunQueue*)>;

  // `cl_queue` is the application's own in-order cl_command_queue, or null.
  explicit RunQueue(std::shared_ptr<ocl::Device> device, void* cl_queue = nullptr);
  ~RunQueue();

  const std::shared_ptr<ocl::Device>& device() const { return device_; }

  Tensor Convert(const frames::Frame& frame, const frames::Conversion& conversion);
  // Both have one type and as many elements.
  void Copy(const Tensor& from, const Tensor& to);
  // Later work starts after this cl_event.
  void After(void* event);
  // A new cl_event, which completes with the work so far.
  void* Mark();
  // Throws the first failure of that work.
  void Wait();
  // Waits on a thread of its own, and then calls `done` there, with null or with what Wait threw.
  void Notify(std::function<void(std::exception_ptr)> done);
  QueueStatistics statistics();

  // For contexts, during their turn.
  Turn TakeTurn();
  // Null without a device.
  const std::shared_ptr<executor::Stream>& stream() const { return stream_; }
  void Deliver(const Tensor& from, Tensor to);
  void PrepareFrames();

 private:
  executor::Stream& RequireStream() const;

  std::shared_ptr<ocl::Device> device_;
  std::shared_ptr<executor::Stream> stream_;
  std::unique_ptr<frames::Converter> converter_;
  std::mutex mutex_;
  std::condition_variable turn_ended_;
  bool is_in_use_ = false;
};

}  // namespace onnxcl
