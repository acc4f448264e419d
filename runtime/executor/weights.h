#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/executor/bound_kernel.h"

namespace onnxcl::executor {

using Buffers = std::vector<std::shared_ptr<ocl::Buffer>>;

bool IsWeight(const planner::Storage& storage);
// The uploaded and prepared storages that the plan's launches read, each once.
std::vector<int> ResidentWeights(const planner::Plan& plan);
// Writes a host tensor and waits. A mapped tensor's pages are dropped as they are done with.
void UploadWeight(ocl::Queue& queue, const ocl::Buffer& buffer, int64_t offset,
                  const Tensor& tensor);
// Throws kLimit, naming the nodes that use the storage, if no buffer of the device can hold it.
void CheckStorageFits(const planner::Plan& plan, int storage, int64_t bytes,
                      const ocl::DeviceInfo& device);
// Throws kInvalidInput for a launch that stored `fault` in the kFault storage.
[[noreturn]] void FailWithFault(Span<planner::Launch> launches, int64_t fault);

// One model's uploaded and prepared buffers by Storage::key, so that its plans and contexts share
// one copy. A buffer lives as long as a plan holds it. Thread-safe.
class WeightStore {
 public:
  explicit WeightStore(const ocl::Device& device) : device_(device) {}

  // A buffer for each of ResidentWeights(plan) and null for the other storages, uploading and
  // preparing what is missing. Any queue may use them once this returns.
  Buffers Load(const planner::Plan& plan, Span<int64_t> dims, ocl::Queue& queue);

 private:
  class Loader;

  const ocl::Device& device_;
  std::mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<ocl::Buffer>> buffers_;
};

}  // namespace onnxcl::executor
