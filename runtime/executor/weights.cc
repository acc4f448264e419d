#include "runtime/executor/weights.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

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

// An image covers a whole buffer.
std::vector<bool> ImageStorages(const Plan& plan) {
  std::vector<bool> is_image(plan.storages.size());
  for (const auto* launches : {&plan.preparation, &plan.launches}) {
    for (const Launch& launch : *launches) {
      for (const planner::Argument& argument : launch.arguments) {
        if (argument.storage < 0 || argument.kind == planner::Argument::Kind::kBuffer) continue;
        is_image[argument.storage] = true;
      }
    }
  }
  return is_image;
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
        weights_(plan.storages.size()),
        rooms_(plan.storages.size()),
        is_image_(ImageStorages(plan)),
        locations_(plan.storages.size()),
        last_use_(plan.storages.size(), kUnused) {}
  // After a failure, queued uploads may still read the host's memory.
  ~Loader() {
    if (!uploads_.empty()) queue_.Drain();
  }

  std::vector<Weight> Run() {
    const std::vector<int> resident = ResidentWeights(plan_);
    for (const int storage : resident) Want(storage, kResident);
    if (plan_.chaining || std::ranges::any_of(plan_.launches, &Launch::anchors)) {
      ShareBuffers(resident);
    }
    for (const int launch : SelectLaunches()) Prepare(launch);
    for (const int storage : resident) Materialize(storage);
    Wait();
    for (const int storage : resident) Publish(storage);
    return std::move(weights_);
  }

 private:
  struct QueuedUpload {
    Tensor tensor;
    int64_t offset;
    int64_t bytes;
  };

  static constexpr int kUnused = -1;
  static constexpr int kResident = std::numeric_limits<int>::max();

  Weight Find(int storage) const {
    const auto found = store_.entries_.find(plan_.storages[storage].key);
    if (found == store_.entries_.end()) return {};
    const auto& [buffer, offset, is_whole] = found->second;
    return is_whole || !is_image_[storage] ? Weight{buffer.lock(), offset} : Weight();
  }

  void Publish(int storage) {
    Weight& weight = weights_[storage];
    const std::string& key = plan_.storages[storage].key;
    if (Weight twin = Find(storage); twin.buffer != nullptr) {
      weight = std::move(twin);
    } else if (!key.empty()) {
      store_.entries_[key] = {weight.buffer, weight.offset, rooms_[storage].buffer == nullptr};
    }
  }

  void Want(int storage, int until) {
    if (last_use_[storage] == kUnused) weights_[storage] = Find(storage);
    last_use_[storage] = std::max(last_use_[storage], until);
  }

  int64_t BytesOf(int storage) const {
    const int64_t bytes = planner::AlignStorage(plan_.storages[storage].bytes.In(dims_));
    const ocl::DeviceInfo& info = store_.device_.info();
    CheckStorageFits(plan_, storage, bytes, info.max_allocation_bytes, info.name);
    return bytes;
  }

  // Gives the missing ones their rooms. Those with one key get the same.
  void ShareBuffers(Span<int> storages) {
    const int64_t limit = store_.device_.info().max_allocation_bytes;
    std::vector<int> waiting;
    std::unordered_map<std::string, int64_t> offsets;
    int64_t end = 0;
    const auto allocate = [&] {
      if (waiting.empty()) return;
      const std::shared_ptr<ocl::Buffer> buffer = NewBuffer(std::exchange(end, 0));
      for (const int storage : std::exchange(waiting, {})) rooms_[storage].buffer = buffer;
      offsets.clear();
    };
    for (const int storage : storages) {
      const std::string& key = plan_.storages[storage].key;
      if (weights_[storage].buffer != nullptr || is_image_[storage] || key.empty()) continue;
      const int64_t bytes = BytesOf(storage);
      if (end + bytes > limit) allocate();
      const auto [place, is_new] = offsets.try_emplace(key, end);
      rooms_[storage].offset = place->second;
      waiting.push_back(storage);
      if (is_new) end += bytes;
    }
    allocate();
  }

  std::shared_ptr<ocl::Buffer> NewBuffer(int64_t bytes) {
    std::shared_ptr<ocl::Buffer> buffer = store_.device_.buffers().Allocate(bytes);
    if (store_.guard_) Poison(queue_, *buffer);
    return buffer;
  }

  // The preparation launches that lead to something wanted that is not there yet.
  std::vector<int> SelectLaunches() {
    std::vector<int> selected;
    for (int i = static_cast<int>(plan_.preparation.size()) - 1; i >= 0; --i) {
      const int target = PreparedBy(plan_, plan_.preparation[i]);
      if (last_use_[target] == kUnused || weights_[target].buffer != nullptr) continue;
      selected.push_back(i);
      for (const int storage : StoragesOf(plan_.preparation[i])) Want(storage, i);
    }
    std::ranges::reverse(selected);
    return selected;
  }

  void Materialize(int index) {
    const Storage& storage = plan_.storages[index];
    Weight& weight = weights_[index];
    if (weight.buffer == nullptr && storage.kind == Storage::Kind::kUploaded) weight = Find(index);
    if (weight.buffer != nullptr) return;

    weight = rooms_[index].buffer != nullptr ? rooms_[index] : Weight{NewBuffer(BytesOf(index))};
    if (storage.kind == Storage::Kind::kUploaded) {
      Upload(weight, storage.tensor);
      Publish(index);
    } else if (storage.kind == Storage::Kind::kFault) {
      Upload(weight, Tensor(DType::kInt32, {}));
    }
  }

  void Upload(const Weight& to, const Tensor& tensor) {
    for (int64_t done = 0; done < tensor.byte_size(); done += kBytesBetweenWaits) {
      const int64_t bytes = std::min(kBytesBetweenWaits, tensor.byte_size() - done);
      uploads_.push_back({tensor, done, bytes});
      queue_.Write(*to.buffer, to.offset + done, tensor.data() + done, bytes);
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
      locations_[storage] = weights_[storage].location();
    }
    if (HasWork(launch, dims_)) {
      std::optional<Guards> guards;
      if (store_.guard_)
        guards.emplace(store_.device_, queue_, plan_, Span<Launch>(&launch, 1), dims_, locations_);
      BoundKernel kernel(launch, index, store_.device_.programs().Get(*launch.program));
      kernel.Enqueue(queue_, guards ? guards->locations() : locations_, dims_);
      if (guards) guards->CheckAndCopyBack();
      Count(BytesOf(PreparedBy(plan_, launch)));
    }
    for (const int storage : storages) {
      if (plan_.storages[storage].kind == Storage::Kind::kFault) CheckFault(storage, index);
    }
    for (const int storage : storages) {
      if (last_use_[storage] == index) weights_[storage] = {};
    }
  }

  void CheckFault(int storage, int launch) {
    int32_t fault = 0;
    queue_.Read(*weights_[storage].buffer, 0, &fault, sizeof(fault));
    queue_.Finish();
    if (fault != 0) FailWithFault(plan_.preparation, launch + 1);
  }

  WeightStore& store_;
  const Plan& plan_;
  Span<int64_t> dims_;
  ocl::Queue& queue_;
  // By storage.
  std::vector<Weight> weights_;
  // Where one will lie that gets no buffer of its own.
  std::vector<Weight> rooms_;
  std::vector<bool> is_image_;
  std::vector<Location> locations_;
  // For each storage, the preparation launch after which it can be freed.
  std::vector<int> last_use_;
  // Since the last wait.
  std::vector<QueuedUpload> uploads_;
  int64_t queued_bytes_ = 0;
};

std::vector<Weight> WeightStore::Load(const Plan& plan, Span<int64_t> dims, ocl::Queue& queue) {
  const std::lock_guard lock(mutex_);
  std::vector<Weight> weights = Loader(*this, plan, dims, queue).Run();
  std::erase_if(entries_, [](const auto& entry) { return entry.second.buffer.expired(); });
  return weights;
}

}  // namespace onnxcl::executor
