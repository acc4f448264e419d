#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/executor/bound_kernel.h"

namespace onnxcl::executor {

using Buffers = std::vector<std::shared_ptr<ocl::Buffer>>;

// One model's uploaded and prepared buffers by Storage::key, so that its plans and contexts share
// one copy. A buffer lives as long as a plan holds it. Thread-safe.
class WeightStore {
 public:
  // `guard` runs the preparation within Guards.
  explicit WeightStore(const ocl::Device& device, bool guard = false)
      : device_(device), guard_(guard) {}

  // A buffer for each of ResidentWeights(plan) and null for the other storages, uploading and
  // preparing what is missing. Any queue may use them once this returns.
  Buffers Load(const planner::Plan& plan, Span<int64_t> dims, ocl::Queue& queue);

 private:
  class Loader;

  const ocl::Device& device_;
  bool guard_;
  std::mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<ocl::Buffer>> buffers_;
};

}  // namespace onnxcl::executor
