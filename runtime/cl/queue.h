#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "runtime/cl/buffer.h"
#include "runtime/cl/device.h"

namespace onnxcl::ocl {

using WorkSize = std::array<size_t, 3>;

// A launch's work-items. With an offset it is a part of a larger one.
struct Range {
  WorkSize global = {};
  WorkSize local = {};
  WorkSize offset = {};
};

// On the device's clock.
struct Interval {
  uint64_t start_ns = 0;
  uint64_t end_ns = 0;
};

// When a finished command of a profiling queue ran.
Interval TimeOf(cl_event event);
void WaitFor(cl_event event);

// An in-order command queue, for one thread at a time. No command blocks, so host memory given to
// one must stay until Finish or Drain.
class Queue {
 public:
  // `own` is the application's cl_command_queue, or null.
  Queue(const Device& device, bool profiling, void* own = nullptr);
  ~Queue() { Drain(); }
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  void Write(const Buffer& buffer, int64_t offset, const void* data, int64_t bytes);
  void Read(const Buffer& buffer, int64_t offset, void* data, int64_t bytes);
  void Copy(const Buffer& source, const Buffer& target, int64_t bytes);
  // For a buffer that will not change again. A device that cannot lay an image over a buffer gets
  // a copy, which is made and waited for once. Without a height, it is instead an image1d_buffer_t
  // of as much of any buffer as the device allows.
  cl_mem ImageOf(const Buffer& buffer, const ImageShape& shape);
  // The event is null unless the queue profiles.
  Owned<cl_event> Launch(cl_kernel kernel, const Range& range);
  Owned<cl_event> Launch(cl_kernel kernel, const WorkSize& global, const WorkSize& local) {
    return Launch(kernel, {global, local});
  }
  // The address is valid after Finish.
  std::byte* Map(const Buffer& buffer);
  void Unmap(const Buffer& buffer, std::byte* address) noexcept;

  // Later commands start after the event.
  void After(cl_event event);
  // Completes with the commands so far.
  Owned<cl_event> Mark();
  // For commands that are queued through handle().
  void NoteCommand() { busy_ = true; }

  void Flush();
  // Waits for every command, unless there was none since the last wait.
  void Finish();
  // Finish, for clean-up after a failure.
  void Drain() noexcept;

  cl_command_queue handle() const { return queue_.get(); }
  int64_t waits() const { return waits_; }
  // To, from and within the device.
  int64_t copies() const { return copies_; }
  int64_t copied_bytes() const { return copied_bytes_; }

 private:
  void NoteCopy(int64_t bytes);

  Owned<cl_command_queue> queue_;
  bool profiling_;
  bool on_cpu_;
  bool images_over_buffers_;
  int64_t most_texels_;
  bool busy_ = false;
  bool last_wait_was_short_ = false;
  int64_t waits_ = 0;
  int64_t copies_ = 0;
  int64_t copied_bytes_ = 0;
};

}  // namespace onnxcl::ocl
