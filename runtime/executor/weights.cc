#include "runtime/executor/weights.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "runtime/base/error.h"
#include "runtime/cl/program_cache.h"

namespace onnxcl::executor {
namespace {

using planner::Launch;
using planner::Plan;
using planner::Storage;

constexpr int64_t kUploadChunk = int64_t{16} << 20;

// Only whole pages; they are read from the file again if anything needs them.
void DropMappedPages(const std::byte* data, int64_t bytes) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const auto skipped =
      static_cast<int64_t>((page - reinterpret_cast<uintptr_t>(data) % page) % page);
  const int64_t length = (bytes - skipped) / page * page;
  if (length > 0) madvise(const_cast<std::byte*>(data + skipped), length, MADV_DONTNEED);
}

int PreparedBy(const Plan& plan, const Launch& launch) {
  for (const planner::Argument& argument : launch.arguments) {
    if (argument.written && plan.storages[argument.storage].kind == Storage::Kind::kPrepared) {
      return argument.storage;
    }
  }
  Fail(ErrorKind::kInternal, "internal error: kernel ", launch.variant, " prepares nothing");
}

std::string DescribeUser(const Plan& plan, int storage) {
  for (const auto* launches : {&plan.launches, &plan.preparation}) {
    for (const Launch& launch : *launches) {
      if (std::ranges::count(StoragesOf(launch), storage) > 0) return ir::Describe(launch.origins);
    }
  }
  return "the model";
}

}  // namespace

bool IsWeight(const Storage& storage) {
  return storage.kind == Storage::Kind::kUploaded || storage.kind == Storage::Kind::kPrepared;
}

std::vector<int> ResidentWeights(const Plan& plan) {
  std::vector<bool> seen(plan.storages.size());
  std::vector<int> weights;
  for (const Launch& launch : plan.launches) {
    for (const int storage : StoragesOf(launch)) {
      if (IsWeight(plan.storages[storage]) && !seen[storage]) weights.push_back(storage);
      seen[storage] = true;
    }
  }
  return weights;
}

void UploadWeight(ocl::Queue& queue, const ocl::Buffer& buffer, int64_t offset,
                  const Tensor& tensor) {
  for (int64_t done = 0; done < tensor.byte_size(); done += kUploadChunk) {
    const int64_t bytes = std::min(kUploadChunk, tensor.byte_size() - done);
    queue.Write(buffer, offset + done, tensor.data() + done, bytes);
    queue.Finish();
    if (tensor.is_mapped()) DropMappedPages(tensor.data() + done, bytes);
  }
}

void CheckStorageFits(const Plan& plan, int storage, int64_t bytes, const ocl::DeviceInfo& device) {
  if (bytes <= device.max_allocation_bytes) return;
  Fail(ErrorKind::kLimit, DescribeUser(plan, storage), ": a tensor of ", bytes,
       " bytes is past the allocation limit of ", device.name, ", ", device.max_allocation_bytes,
       " bytes");
}

void FailWithFault(Span<Launch> launches, int64_t fault) {
  const bool known = fault >= 1 && fault <= launches.size();
  Fail(ErrorKind::kInvalidInput, known ? ir::Describe(launches[fault - 1].origins) : "the model",
       ": index out of range");
}

// Loads one plan's weights, with the store locked.
class WeightStore::Loader {
 public:
  Loader(WeightStore& store, const Plan& plan, Span<int64_t> dims, ocl::Queue& queue)
      : store_(store),
        plan_(plan),
        dims_(dims),
        queue_(queue),
        buffers_(plan.storages.size()),
        locations_(plan.storages.size()),
        last_use_(plan.storages.size(), kUnused) {}

  Buffers Run() {
    const std::vector<int> resident = ResidentWeights(plan_);
    for (const int storage : resident) Want(storage, kResident);
    for (const int launch : SelectLaunches()) Prepare(launch);
    for (const int storage : resident) Materialize(storage);
    queue_.Finish();
    for (const int storage : resident) Publish(storage);
    return std::move(buffers_);
  }

 private:
  static constexpr int kUnused = -1;
  static constexpr int kResident = std::numeric_limits<int>::max();

  std::shared_ptr<ocl::Buffer> Find(int storage) const {
    const auto found = store_.buffers_.find(plan_.storages[storage].key);
    return found == store_.buffers_.end() ? nullptr : found->second.lock();
  }

  void Publish(int storage) {
    if (std::shared_ptr<ocl::Buffer> twin = Find(storage)) buffers_[storage] = std::move(twin);
    const std::string& key = plan_.storages[storage].key;
    if (!key.empty()) store_.buffers_[key] = buffers_[storage];
  }

  void Want(int storage, int until) {
    if (last_use_[storage] == kUnused) buffers_[storage] = Find(storage);
    last_use_[storage] = std::max(last_use_[storage], until);
  }

  // The preparation launches that lead to something wanted that is not there yet.
  std::vector<int> SelectLaunches() {
    std::vector<int> selected;
    for (int i = static_cast<int>(plan_.preparation.size()) - 1; i >= 0; --i) {
      const int target = PreparedBy(plan_, plan_.preparation[i]);
      if (last_use_[target] == kUnused || buffers_[target] != nullptr) continue;
      selected.push_back(i);
      for (const int storage : StoragesOf(plan_.preparation[i])) Want(storage, i);
    }
    std::ranges::reverse(selected);
    return selected;
  }

  void Materialize(int index) {
    const Storage& storage = plan_.storages[index];
    if (buffers_[index] != nullptr) return;
    if (storage.kind == Storage::Kind::kUploaded) buffers_[index] = Find(index);
    if (buffers_[index] != nullptr) return;

    const int64_t bytes = AlignStorage(storage.bytes.In(dims_));
    CheckStorageFits(plan_, index, bytes, store_.device_.info());
    buffers_[index] = store_.device_.buffers().Allocate(bytes);
    if (storage.kind == Storage::Kind::kUploaded) {
      UploadWeight(queue_, *buffers_[index], 0, storage.tensor);
      Publish(index);
    } else if (storage.kind == Storage::Kind::kFault) {
      UploadWeight(queue_, *buffers_[index], 0, Tensor(DType::kInt32, {}));
    }
  }

  void Prepare(int index) {
    const Launch& launch = plan_.preparation[index];
    const std::vector<int> storages = StoragesOf(launch);
    CheckArgumentRanges(launch, dims_);
    for (const int storage : storages) {
      Materialize(storage);
      locations_[storage].buffer = buffers_[storage].get();
    }
    if (HasWork(launch, dims_)) {
      BoundKernel kernel(launch, store_.device_.programs().Get(*launch.program));
      kernel.Enqueue(queue_, locations_, dims_);
      // So that the sources below are really freed before the next are allocated.
      queue_.Finish();
    }
    for (const int storage : storages) {
      if (plan_.storages[storage].kind == Storage::Kind::kFault) CheckFault(storage, index);
    }
    for (const int storage : storages) {
      if (last_use_[storage] == index) buffers_[storage].reset();
    }
  }

  void CheckFault(int storage, int launch) {
    int32_t fault = 0;
    queue_.Read(*buffers_[storage], 0, &fault, sizeof(fault));
    queue_.Finish();
    if (fault != 0) FailWithFault(plan_.preparation, launch + 1);
  }

  WeightStore& store_;
  const Plan& plan_;
  Span<int64_t> dims_;
  ocl::Queue& queue_;
  Buffers buffers_;
  std::vector<Location> locations_;
  // For each storage, the preparation launch after which it can be freed.
  std::vector<int> last_use_;
};

Buffers WeightStore::Load(const Plan& plan, Span<int64_t> dims, ocl::Queue& queue) {
  const std::lock_guard lock(mutex_);
  Buffers buffers = Loader(*this, plan, dims, queue).Run();
  std::erase_if(buffers_, [](const auto& entry) { return entry.second.expired(); });
  return buffers;
}

}  // namespace onnxcl::executor
