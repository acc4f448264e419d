#include "runtime/executor/plan_runner.h"

#include <algorithm>
#include <cstring>

#include "runtime/base/error.h"
#include "runtime/executor/binding.h"
#include "runtime/executor/shared_plan.h"
#include "runtime/executor/stream.h"

namespace onnxcl::executor {
namespace {

using planner::Launch;
using planner::Storage;

// An odd multiple of the alignment, to catch kernels that count on more.
constexpr int64_t kGuardBytes = 33 * planner::kStorageAlignment;
constexpr std::byte kPoison{0xFF};

std::vector<int64_t> DimsForHints(const planner::Plan& plan) {
  if (plan.symbols == nullptr) return {};
  return plan.symbols->Evaluate(plan.symbols->hints()).value();
}

}  // namespace

class PlanRunner::State {
 public:
  State(const ocl::Device& device, std::shared_ptr<const planner::Plan> plan, Span<Tensor> inputs,
        const Options& options)
      : device_(device),
        plan_(std::move(plan)),
        inputs_(inputs.begin(), inputs.end()),
        guard_bytes_(options.guard ? kGuardBytes : 0),
        dims_(options.dims.empty() ? DimsForHints(*plan_) : options.dims),
        queue_(device, /*profiling=*/true) {
    const std::vector<const ocl::Program*> programs = BuildPrograms(device, *plan_);
    for (int i = 0; i < plan_->storages.size(); ++i) {
      Allocate(i);
      Initialize(i);
    }
    auto program = programs.begin();
    for (const Launch& launch : plan_->launches) kernels_.emplace_back(launch, **program++);
    std::vector<BoundKernel> preparation;
    for (const Launch& launch : plan_->preparation) preparation.emplace_back(launch, **program++);
    Execute(plan_->preparation, preparation);
    CheckFault(plan_->preparation);
  }

  std::vector<Tensor> Run() {
    for (int i = 0; has_run_ && i < plan_->storages.size(); ++i) {
      if (!IsWeight(plan_->storages[i])) Initialize(i);
    }
    has_run_ = true;
    Execute(plan_->launches, kernels_);
    for (int i = 0; guard_bytes_ > 0 && i < plan_->storages.size(); ++i) CheckUntouched(i);
    CheckFault(plan_->launches);
    return ReadOutputs();
  }

  std::vector<double> Time(int runs) {
    has_run_ = true;
    Execute(plan_->launches, kernels_);
    std::vector<std::vector<double>> samples(kernels_.size());
    for (int run = 0; run < std::max(runs, 1); ++run) {
      const std::vector<ocl::Owned<cl_event>> events = Execute(plan_->launches, kernels_);
      for (size_t i = 0; i < events.size(); ++i) {
        const ocl::Interval time = events[i] ? ocl::TimeOf(events[i].get()) : ocl::Interval();
        samples[i].push_back(static_cast<double>(time.end_ns - time.start_ns) * 1e-6);
      }
    }
    std::vector<double> medians;
    for (std::vector<double>& times : samples) {
      std::ranges::sort(times);
      medians.push_back(times[times.size() / 2]);
    }
    return medians;
  }

 private:
  int64_t BytesOf(int storage) const {
    return AlignStorage(plan_->storages[storage].bytes.In(dims_));
  }

  // What a storage that kernels may only read holds; null for the others.
  const Tensor* ContentsOf(int index) const {
    const Storage& storage = plan_->storages[index];
    if (storage.kind == Storage::Kind::kInput) return &inputs_.at(storage.index);
    return storage.kind == Storage::Kind::kUploaded ? &storage.tensor : nullptr;
  }

  void Allocate(int storage) {
    // An image starts where its buffer does.
    const bool may_be_image = plan_->storages[storage].kind == Storage::Kind::kPrepared;
    const int64_t offset = may_be_image ? 0 : guard_bytes_;
    CheckStorageFits(*plan_, storage, BytesOf(storage), device_.info());
    buffers_.push_back(device_.buffers().Allocate(offset + BytesOf(storage) + guard_bytes_));
    locations_.push_back({buffers_.back().get(), offset});
  }

  void Initialize(int storage) {
    const auto& [buffer, offset] = locations_[storage];
    if (guard_bytes_ > 0) {
      const std::vector<std::byte> poison(buffer->bytes(), kPoison);
      queue_.Write(*buffer, 0, poison.data(), buffer->bytes());
      queue_.Finish();
    }
    if (const Tensor* contents = ContentsOf(storage)) {
      UploadWeight(queue_, *buffer, offset, *contents);
    } else if (plan_->storages[storage].kind == Storage::Kind::kFault) {
      UploadWeight(queue_, *buffer, offset, Tensor(DType::kInt32, {}));
    } else if (plan_->storages[storage].kind == Storage::Kind::kCounters) {
      UploadWeight(queue_, *buffer, offset, Tensor(DType::kInt32, {planner::kCounterCount}));
    }
  }

  std::vector<ocl::Owned<cl_event>> Execute(Span<Launch> launches,
                                            std::vector<BoundKernel>& kernels) {
    for (const Launch& launch : launches) CheckArgumentRanges(launch, dims_);
    std::vector<ocl::Owned<cl_event>> events(launches.size());
    for (size_t i = 0; i < launches.size(); ++i) {
      if (HasWork(launches[i], dims_)) events[i] = kernels[i].Enqueue(queue_, locations_, dims_);
    }
    queue_.Finish();
    return events;
  }

  // `start` counts from the storage's first byte.
  Tensor Read(int storage, int64_t start, DType dtype, Extents extents) {
    Tensor tensor(dtype, std::move(extents));
    const auto& [buffer, offset] = locations_[storage];
    queue_.Read(*buffer, offset + start, tensor.mutable_data(), tensor.byte_size());
    queue_.Finish();
    return tensor;
  }

  bool IsPoison(int storage, int64_t start, int64_t bytes) {
    const Tensor guard = Read(storage, start, DType::kUInt8, {bytes});
    return std::count(guard.data(), guard.data() + bytes, kPoison) == bytes;
  }

  void CheckUntouched(int storage) {
    const int64_t before = locations_[storage].offset;
    if (!IsPoison(storage, -before, before)) FailWithDamage("before", storage);
    if (!IsPoison(storage, BytesOf(storage), guard_bytes_)) FailWithDamage("past", storage);
    const Tensor* contents = ContentsOf(storage);
    if (contents == nullptr || contents->size() == 0) return;
    const Tensor now = Read(storage, 0, contents->dtype(), contents->extents());
    if (std::memcmp(now.data(), contents->data(), now.byte_size()) != 0) {
      FailWithDamage("into read-only", storage);
    }
  }

  [[noreturn]] void FailWithDamage(const char* where, int storage) const {
    std::string suspects;
    for (const auto* launches : {&plan_->preparation, &plan_->launches}) {
      for (const Launch& launch : *launches) {
        if (std::ranges::count(StoragesOf(launch), storage) == 0) continue;
        absl::StrAppend(&suspects, " ", launch.variant, "(", launch.parameters, ")");
      }
    }
    Fail(ErrorKind::kInternal, "a kernel wrote ", where, " storage ", storage, ", used by",
         suspects);
  }

  void CheckFault(Span<Launch> launches) {
    for (int i = 0; i < plan_->storages.size(); ++i) {
      if (plan_->storages[i].kind != Storage::Kind::kFault) continue;
      const int64_t fault = Read(i, 0, DType::kInt32, {}).GetInt(0);
      if (fault != 0) FailWithFault(launches, fault);
    }
  }

  std::vector<Tensor> ReadOutputs() {
    std::vector<Tensor> outputs;
    outputs.reserve(plan_->outputs.size());
    for (const planner::TensorType& type : plan_->outputs) {
      outputs.emplace_back(type.dtype, ExtentsIn(type.shape, dims_));
    }
    for (int i = 0; i < plan_->storages.size(); ++i) {
      if (plan_->storages[i].kind != Storage::Kind::kOutput) continue;
      Tensor& output = outputs[plan_->storages[i].index];
      output = Read(i, 0, output.dtype(), output.extents());
      ClearUnusedBits(output);
    }
    return outputs;
  }

  const ocl::Device& device_;
  std::shared_ptr<const planner::Plan> plan_;
  std::vector<Tensor> inputs_;
  int64_t guard_bytes_;
  std::vector<int64_t> dims_;
  Buffers buffers_;
  std::vector<Location> locations_;
  std::vector<BoundKernel> kernels_;
  bool has_run_ = false;
  ocl::Queue queue_;
};

PlanRunner::PlanRunner(const ocl::Device& device, std::shared_ptr<const planner::Plan> plan,
                       Span<Tensor> inputs, const Options& options)
    : state_(std::make_unique<State>(device, std::move(plan), inputs, options)) {}

PlanRunner::PlanRunner(const ocl::Device& device, std::shared_ptr<const planner::Plan> plan,
                       Span<Tensor> inputs)
    : PlanRunner(device, std::move(plan), inputs, Options()) {}

PlanRunner::~PlanRunner() = default;

std::vector<Tensor> PlanRunner::Run() { return state_->Run(); }

std::vector<double> PlanRunner::Time(int runs) { return state_->Time(runs); }

}  // namespace onnxcl::executor
