#include "runtime/executor/weights.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <limits>
#include <optional>

#include "runtime/base/error.h"
#include "runtime/cl/program_cache.h"
#include "runtime/executor/guards.h"

namespace onnxcl::executor {
namespace {

using planner::Launch;
using planner::Plan;
using planner::Storage;

// A wait after this much lets the host drop mapped pages, and the driver free what was packed.
constexpr int64_t kBytesBetweenWaits = int64_t{16} << 20;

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

}  // namespace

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
  // After a failure, queued uploads may still read the host's memory.
  ~Loader() {
    if (!uploads_.empty()) queue_.Drain();
  }

  Buffers Run() {
    const std::vector<int> resident = ResidentWeights(plan_);
    for (const int storage : resident) Want(storage, kResident);
    for (const int launch : SelectLaunches()) Prepare(launch);
    for (const int storage : resident) Materialize(storage);
    Wait();
    for (const int storage : resident) Publish(storage);
    return std::move(buffers_);
  }

 private:
  struct QueuedUpload {
    Tensor tensor;
    int64_t offset;
    int64_t bytes;
  };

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

    const int64_t bytes = planner::AlignStorage(storage.bytes.In(dims_));
    const ocl::DeviceInfo& info = store_.device_.info();
    CheckStorageFits(plan_, index, bytes, info.max_allocation_bytes, info.name);
    buffers_[index] = store_.device_.buffers().Allocate(bytes);
    if (store_.guard_) Poison(queue_, *buffers_[index]);
    if (storage.kind == Storage::Kind::kUploaded) {
      Upload(*buffers_[index], storage.tensor);
      Publish(index);
    } else if (storage.kind == Storage::Kind::kFault) {
      Upload(*buffers_[index], Tensor(DType::kInt32, {}));
    }
  }

  void Upload(const ocl::Buffer& buffer, const Tensor& tensor) {
    for (int64_t done = 0; done < tensor.byte_size(); done += kBytesBetweenWaits) {
      const int64_t bytes = std::min(kBytesBetweenWaits, tensor.byte_size() - done);
      uploads_.push_back({tensor, done, bytes});
      queue_.Write(buffer, done, tensor.data() + done, bytes);
      Count(bytes);
    }
  }

  void Count(int64_t bytes) {
    queued_bytes_ += bytes;
    if (queued_bytes_ >= kBytesBetweenWaits) Wait();
  }

  void Wait() {
    queue_.Finish();
    for (const auto& [tensor, offset, bytes] : uploads_) {
      if (tensor.is_mapped()) DropMappedPages(tensor.data() + offset, bytes);
    }
    uploads_.clear();
    queued_bytes_ = 0;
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
      std::optional<Guards> guards;
      if (store_.guard_)
        guards.emplace(store_.device_, queue_, plan_, Span<Launch>(&launch, 1), dims_, locations_);
      BoundKernel kernel(launch, index, store_.device_.programs().Get(*launch.program));
      kernel.Enqueue(queue_, guards ? guards->locations() : locations_, dims_);
      if (guards) guards->CheckAndCopyBack();
      Count(buffers_[PreparedBy(plan_, launch)]->bytes());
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
  // Since the last wait.
  std::vector<QueuedUpload> uploads_;
  int64_t queued_bytes_ = 0;
};

Buffers WeightStore::Load(const Plan& plan, Span<int64_t> dims, ocl::Queue& queue) {
  const std::lock_guard lock(mutex_);
  Buffers buffers = Loader(*this, plan, dims, queue).Run();
  std::erase_if(buffers_, [](const auto& entry) { return entry.second.expired(); });
  return buffers;
}

}  // namespace onnxcl::executor
