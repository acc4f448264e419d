#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/executor/bound_kernel.h"

namespace onnxcl::executor {

// Where a weight lies.
struct Weight {
  std::shared_ptr<ocl::Buffer> buffer;
  int64_t offset = 0;

  Location location() const { return {buffer.get(), offset}; }
};

// One model's uploaded and prepared buffers by Storage::key, so that its plans and contexts share
// one copy. A buffer lives as long as a plan holds it. For chains and anchors, the weights that
// a plan adds share a buffer. Thread-safe.
class WeightStore {
 public:
  // `guard` runs the preparation within Guards.
  explicit WeightStore(const ocl::Device& device, bool guard = false)
      : device_(device), guard_(guard) {}

  // By storage, with a buffer only for each of ResidentWeights(plan), uploading and preparing what
  // is missing. Any queue may use them once this returns.
  std::vector<Weight> Load(const planner::Plan& plan, Span<int64_t> dims, ocl::Queue& queue);

 private:
  class Loader;
  struct Entry {
    std::weak_ptr<ocl::Buffer> buffer;
    int64_t offset;
    bool is_whole;
  };

  const ocl::Device& device_;
  bool guard_;
  std::mutex mutex_;
  std::unordered_map<std::string, Entry> entries_;
};

}  // namespace onnxcl::executor
