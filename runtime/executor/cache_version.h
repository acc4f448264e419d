#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "runtime/executor/entry_copier.h"

namespace onnxcl::executor {

class Stream;

// One append, with the sizes of a run.
struct AppendStep {
  // Of the result.
  DType dtype;
  Extents extents;
  int axis;
  // How the plan keeps it.
  DType stored;
  int64_t capacity;
  Positions starts;
  int64_t count;
  // See ir::AppendOp.
  bool keeps_rest;
};

// The memory of a tensor that an Append gave. The versions of one cache share a buffer:
//
//   buffer     | a b c d e ? ? ? |    ? is stale, or equal to the background
//   version 1  | a b c . . |          . is the background: zeros, or the tensor that was first fed
//   version 2  | a b c d e |
//
// A version owns the entries before its end, and nothing writes those while it lives. So a run
// appends in place only after the last end among the living versions, and otherwise takes a copy.
// Thread-safe.
class CacheVersion final : public DeviceMemory {
 public:
  // Null for any other tensor, and for one that has been reshaped or has given out its buffer.
  static std::shared_ptr<CacheVersion> Of(const Tensor& tensor);
  // Queues whatever it takes for the result's buffer to hold all but the new entries. `past` may be
  // null. The stream keeps both versions until its next wait.
  static std::shared_ptr<CacheVersion> Append(Stream& stream, const Tensor* past,
                                              const AppendStep& step);
  ~CacheVersion() override;

  int axis() const;
  // The entries of the longest batch item.
  int64_t length() const;
  const std::shared_ptr<ocl::Buffer>& buffer() const;
  // Forgets the entries from `length` on. With `shrinks` the axis ends there too.
  Tensor Truncated(int64_t length, bool shrinks) const;
  // Queues a copy in the usual dense form.
  std::shared_ptr<ocl::Buffer> Dense(Stream& stream) const;
  // The dense form for an application, which may write it: from now on it is the tensor's value.
  const ocl::Buffer& GiveOut(const ocl::Device& device);

 private:
  struct Store;

  // With the store locked, unless no other version knows it.
  CacheVersion(std::shared_ptr<Store> store, DType dtype, Extents extents, Positions ends);
  static std::shared_ptr<CacheVersion> Fork(Stream& stream, const Tensor* past,
                                            const AppendStep& step);
  // Null if the step cannot be taken in place.
  std::shared_ptr<CacheVersion> Extend(const AppendStep& step) const;
  void RestoreBackground(Stream& stream, const Positions& from, const AppendStep& step);
  void CopyTo(Stream& stream, const EntryMemory& target, const Positions& ends) const;
  std::shared_ptr<ocl::Buffer> given_out() const;

  std::shared_ptr<Store> store_;
  DType dtype_;
  Extents extents_;
  Positions ends_;
  mutable std::mutex given_out_mutex_;
  std::shared_ptr<ocl::Buffer> given_out_;
};

// The cl_mem of any device tensor, with its elements dense.
void* DenseHandle(const ocl::Device& device, const Tensor& tensor);

}  // namespace onnxcl::executor
