#include "runtime/executor/executor.h"

#include <algorithm>
#include <utility>

#include "runtime/base/error.h"
#include "runtime/executor/append_steps.h"
#include "runtime/executor/guards.h"
#include "runtime/executor/operand_copy.h"

namespace onnxcl::executor {
namespace {

using planner::Plan;
using planner::Storage;

// A loop that never needs a result on the host still waits now and then, to bound what is queued.
constexpr int64_t kMostQueuedLaunches = 4096;
constexpr size_t kMostHeldObjects = 1024;

}  // namespace

void ThrowIfCancelled(const std::atomic<bool>& cancelled) {
  if (cancelled) Fail(ErrorKind::kCancelled, "the run was cancelled");
}

// What this context keeps for one plan.
struct Executor::Instance {
  Instance(const std::shared_ptr<const SharedPlan>& shared, const ocl::DeviceInfo& device,
           bool reuse_memory)
      : owner(shared),
        binder(shared->plan(), device, reuse_memory),
        locations(shared->plan().storages.size()),
        watchpoints(shared->plan().launches.size()) {
    const Plan& plan = shared->plan();
    std::vector<bool> is_named(plan.storages.size());
    for (const planner::Launch& launch : plan.launches) {
      for (const int storage : StoragesOf(launch)) is_named[storage] = true;
    }
    for (int i = 0; i < plan.storages.size(); ++i) {
      if (plan.storages[i].kind == Storage::Kind::kInput && is_named[i]) inputs.push_back(i);
      if (plan.storages[i].kind == Storage::Kind::kOutput) outputs.push_back(i);
      if (plan.storages[i].kind == Storage::Kind::kFault) faults.push_back(i);
      if (plan.storages[i].kind == Storage::Kind::kCounters) counters.push_back(i);
    }
    for (const planner::Watchpoint& watchpoint : plan.watchpoints) {
      ONNXCL_ASSERT(watchpoint.after_launch >= 0 && watchpoint.after_launch < watchpoints.size());
      watchpoints[watchpoint.after_launch].push_back(&watchpoint);
    }
  }

  std::weak_ptr<const SharedPlan> owner;
  Binder binder;
  // Storages, by kind.
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<int> faults;
  std::vector<int> counters;
  std::vector<Location> locations;
  // By launch.
  std::vector<std::vector<const planner::Watchpoint*>> watchpoints;
  std::vector<BoundKernel> kernels;
  bool loaded = false;
};

Executor::Executor(const ocl::Device& device, const ModelOptions& options,
                   const std::atomic<bool>& cancelled, bool guard)
    : device_(device),
      reuse_memory_(options.reuse_memory),
      flush_interval_(options.flush_interval),
      guard_(guard),
      cancelled_(cancelled),
      stream_(device) {}

Executor::~Executor() = default;

void Executor::Begin(const RunOptions& options, Recorder& recorder) {
  options_ = &options;
  recorder_ = &recorder;
  stream_.SetProfiling(options.profile);
  waits_before_ = stream_.waits();
}

std::vector<Tensor> Executor::Run(const std::shared_ptr<const SharedPlan>& shared,
                                  const ir::GraphRun& run) {
  const Plan& plan = shared->plan();
  Instance& instance = InstanceOf(shared);
  const Binding& binding = instance.binder.Bind(run.dims);
  recorder_->AddMemory(shared, binding);
  if (options_->plan_only && run.is_last) return recorder_->Describe(plan, run.dims);

  const std::vector<AppendStep> appends =
      AppendSteps(plan, run, [this](const Tensor& tensor) { return ToHost(tensor); });
  if (launches_since_wait_ > kMostQueuedLaunches || stream_.held_count() > kMostHeldObjects) Wait();
  stream_.RecycleBuffers();
  if (!instance.loaded) Load(instance, *shared, run.dims);
  LocateTemporaries(instance, binding);
  LocateZeroedWords(instance);
  const Buffers inputs = LocateInputs(instance, plan, binding, run.inputs);
  std::vector<Tensor> outputs = BeginAppends(plan, appends, run.inputs);
  LocateOutputs(instance, plan, run.dims, outputs);
  if (guard_) {
    Guards guards(device_, stream_.queue(), plan, plan.launches, run.dims, instance.locations);
    EnqueueLaunches(instance, plan, guards.locations(), run.dims);
    guards.CheckAndCopyBack();
  } else {
    EnqueueLaunches(instance, plan, instance.locations, run.dims);
  }

  if (!instance.faults.empty()) {
    pending_faults_.push_back({shared, stream_.Download(*fault_, DType::kInt32, {})});
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (run.to_host[i]) outputs[i] = Download(outputs[i]);
  }
  if (std::ranges::all_of(outputs, &Tensor::on_device)) {
    stream_.queue().Flush();
  } else {
    Wait();
  }
  return outputs;
}

Tensor Executor::ToDevice(const Tensor& tensor) {
  return Tensor::OnDevice(tensor.dtype(), tensor.extents(), stream_.Upload(tensor));
}

Tensor Executor::ToHost(const Tensor& tensor) {
  if (!tensor.on_device()) return tensor;
  Tensor copy = Download(tensor);
  Wait();
  return copy;
}

Tensor Executor::Download(const Tensor& tensor) {
  return stream_.Download(*stream_.Hold(tensor), tensor.dtype(), tensor.extents());
}

void Executor::End() {
  Wait();
  recorder_->SetWaits(stream_.waits() - waits_before_);
}

void Executor::Abandon() noexcept {
  stream_.Abandon();
  pending_faults_.clear();
  fault_.reset();
  counters_.reset();
  launches_since_wait_ = 0;
}

Executor::Instance& Executor::InstanceOf(const std::shared_ptr<const SharedPlan>& plan) {
  const auto found = instances_.find(plan.get());
  if (found != instances_.end() && !found->second->owner.expired()) return *found->second;
  std::erase_if(instances_, [](const auto& entry) { return entry.second->owner.expired(); });
  auto instance = std::make_unique<Instance>(plan, device_.info(), reuse_memory_);
  return *(instances_[plan.get()] = std::move(instance));
}

void Executor::Load(Instance& instance, const SharedPlan& shared, Span<int64_t> dims) {
  const auto start = std::chrono::steady_clock::now();
  const Plan& plan = shared.plan();
  const std::vector<const ocl::Program*> programs =
      BuildPrograms(device_, plan, [this] { ThrowIfCancelled(cancelled_); });
  const Buffers& weights = shared.Weights(dims, stream_.queue());
  for (const int storage : shared.resident_weights()) {
    instance.locations[storage].buffer = weights[storage].get();
  }
  instance.kernels.clear();
  for (size_t i = 0; i < plan.launches.size(); ++i) {
    instance.kernels.emplace_back(plan.launches[i], i, *programs[i]);
  }
  if (plan.cache_updates != nullptr) stream_.copier().Prepare();
  instance.loaded = true;
  recorder_->AddCompileTime(std::chrono::steady_clock::now() - start);
}

void Executor::GrowArena(const planner::ArenaLayout& layout) {
  const ocl::DeviceInfo& info = device_.info();
  if (layout.total_bytes > info.global_memory_bytes) {
    Fail(ErrorKind::kLimit, "the model's tensors need ", layout.total_bytes, " bytes at once, but ",
         info.name, " has ", info.global_memory_bytes);
  }
  arena_.resize(std::max(arena_.size(), layout.buffer_bytes.size()));
  for (size_t i = 0; i < layout.buffer_bytes.size(); ++i) {
    int64_t bytes = layout.buffer_bytes[i];
    if (arena_[i] != nullptr) {
      if (arena_[i]->bytes() >= bytes) continue;
      // What has grown once is likely to grow again.
      bytes = device_.buffers().SizeClass(bytes);
      arena_[i].reset();
    }
    arena_[i] = device_.buffers().Allocate(bytes);
  }
}

void Executor::LocateTemporaries(Instance& instance, const Binding& binding) {
  GrowArena(binding.arena);
  const std::vector<int>& temporaries = instance.binder.temporaries();
  for (size_t i = 0; i < temporaries.size(); ++i) {
    const planner::Placement& placement = binding.arena.placements[i];
    instance.locations[temporaries[i]] = {arena_[placement.buffer].get(), placement.offset};
  }
}

Buffers Executor::LocateInputs(Instance& instance, const Plan& plan, const Binding& binding,
                               Span<Tensor> inputs) {
  Buffers buffers;
  for (const int storage : instance.inputs) {
    buffers.push_back(
        stream_.Upload(inputs[plan.storages[storage].index], binding.reserved_bytes[storage]));
    instance.locations[storage].buffer = buffers.back().get();
  }
  return buffers;
}

std::vector<Tensor> Executor::BeginAppends(const Plan& plan, Span<AppendStep> steps,
                                           Span<Tensor> inputs) {
  std::vector<Tensor> outputs(plan.outputs.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    const planner::CacheUpdate& update = plan.cache_updates->updates[i];
    const Tensor* past = update.op.has_past ? &inputs[update.past] : nullptr;
    const int64_t launches_before = stream_.copier().launches();
    outputs[update.output] = Tensor::OnDevice(steps[i].dtype, steps[i].extents,
                                              CacheVersion::Append(stream_, past, steps[i]));
    if (stream_.copier().launches() == launches_before) continue;
    recorder_->AddLaunch({.variant = "copy_cache", .origins = update.origins}, {}, nullptr);
  }
  return outputs;
}

void Executor::LocateOutputs(Instance& instance, const Plan& plan, Span<int64_t> dims,
                             std::vector<Tensor>& outputs) {
  const auto allocate = [&](int index, int64_t bytes) {
    const planner::TensorType& type = plan.outputs[index];
    std::shared_ptr<ocl::Buffer> buffer = stream_.NewBuffer(bytes);
    outputs[index] = Tensor::OnDevice(type.dtype, planner::ExtentsIn(type.shape, dims), buffer);
    return buffer.get();
  };
  for (const int index : instance.outputs) {
    const Storage& storage = plan.storages[index];
    const auto* cache = static_cast<const CacheVersion*>(outputs[storage.index].buffer().get());
    instance.locations[index].buffer =
        cache != nullptr ? cache->buffer().get() : allocate(storage.index, storage.bytes.In(dims));
  }
  for (int i = 0; i < outputs.size(); ++i) {
    if (outputs[i].on_device()) continue;
    allocate(i, 0);
    ONNXCL_ASSERT(outputs[i].size() == 0);
  }
}

void Executor::LocateZeroedWords(Instance& instance) {
  for (const int storage : instance.faults) {
    if (fault_ == nullptr) fault_ = stream_.Upload(Tensor(DType::kInt32, {}));
    instance.locations[storage].buffer = fault_.get();
  }
  for (const int storage : instance.counters) {
    if (counters_ == nullptr)
      counters_ = stream_.Upload(Tensor(DType::kInt32, {planner::kCounterCount}));
    instance.locations[storage].buffer = counters_.get();
  }
}

void Executor::EnqueueLaunches(Instance& instance, const Plan& plan, Span<Location> locations,
                               Span<int64_t> dims) {
  for (size_t i = 0; i < plan.launches.size(); ++i) {
    ThrowIfCancelled(cancelled_);
    const planner::Launch& launch = plan.launches[i];
    if (!HasWork(launch, dims)) continue;
    recorder_->AddLaunch(launch, dims,
                         instance.kernels[i].Enqueue(stream_.queue(), locations, dims));
    ++launches_since_wait_;
    if (flush_interval_ > 0 && launches_since_wait_ % flush_interval_ == 0) stream_.queue().Flush();
    if (!options_->observe) continue;
    for (const planner::Watchpoint* watchpoint : instance.watchpoints[i])
      Observe(instance, plan, *watchpoint, dims);
  }
}

void Executor::Observe(const Instance& instance, const Plan& plan,
                       const planner::Watchpoint& watchpoint, Span<int64_t> dims) {
  if (options_->observes && !options_->observes(watchpoint.name)) return;
  // Inputs and weights are no layer's result, and must not be written.
  const Storage::Kind kind = plan.storages[watchpoint.operand.storage].kind;
  if (kind != Storage::Kind::kTemporary && kind != Storage::Kind::kOutput) return;
  OperandCopy copy(stream_.queue(), watchpoint.operand,
                   instance.locations[watchpoint.operand.storage], dims);
  const std::optional<Tensor> replacement =
      options_->observe({.name = watchpoint.name,
                         .step = recorder_->steps() - 1,
                         .nodes = NamesOf(plan.launches[watchpoint.after_launch].origins),
                         .tensor = copy.Gather()});
  if (replacement) copy.Replace(*replacement);
}

void Executor::Wait() {
  stream_.Wait();
  recorder_->MarkWait();
  launches_since_wait_ = 0;
  recorder_->ReadEvents();
  for (const auto& [plan, word] : std::exchange(pending_faults_, {})) {
    if (word.GetInt(0) != 0) FailWithFault(plan->plan().launches, word.GetInt(0));
  }
}

}  // namespace onnxcl::executor
