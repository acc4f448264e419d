#pragma once

#include <memory>

#include "frontend/model_info.h"
#include "onnxcl/onnxcl.h"

namespace onnxcl::c_api {

// Makes sure that the caller's release function is called exactly once, on every path. Construct it
// before anything that can fail.
class PendingRelease {
 public:
  PendingRelease(onnxcl_release_fn release, void* data) noexcept : release_(release), data_(data) {}
  ~PendingRelease();
  PendingRelease(const PendingRelease&) = delete;
  PendingRelease& operator=(const PendingRelease&) = delete;

  // Hands the duty to the result, which is null if there is no function.
  std::shared_ptr<const void> TakeOwner();

 private:
  onnxcl_release_fn release_;
  void* data_;
};

// In place if there is a release function, else copied.
Bytes AdoptMemory(const void* data, size_t size, PendingRelease& release);
// A size of -1 means the rest of the file.
Bytes MapRange(int fd, int64_t offset, int64_t size);

}  // namespace onnxcl::c_api
