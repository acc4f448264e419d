#pragma once

#include <memory>

#include "runtime/cl/queue.h"

namespace onnxcl::ocl {

// Launches that are recorded once, with their arguments, and then queued with one call. The kernels
// must live, and keep their arguments, for as long as it is used. Failures throw kDevice.
class Recording {
 public:
  static bool IsOffered(const DeviceInfo& device);
  // Through Qualcomm's recordable queues, or else Khronos's command buffers.
  static std::unique_ptr<Recording> Begin(const Device& device, Queue& queue);
  virtual ~Recording() = default;

  virtual void Add(cl_kernel kernel, const Range& range) = 0;
  virtual void End() = 0;
  // Again only after the queue has been waited for.
  virtual void Enqueue() = 0;
};

}  // namespace onnxcl::ocl
