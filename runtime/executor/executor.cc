#include "runtime/executor/executor.h"

#include <algorithm>
#include <utility>

#include "runtime/base/error.h"
#include "runtime/executor/append_steps.h"
#include "runtime/executor/chains.h"
#include "runtime/executor/guards.h"
#include "runtime/executor/operand_copy.h"
#include "runtime/executor/replay.h"

namespace onnxcl::executor {
namespace {

using planner::Plan;
using planner::Storage;

}  // namespace

void ThrowIfCancelled(const std::atomic<bool>& cancelled) {
  if (cancelled) Fail(ErrorKind::kCancelled, "the run was cancelled");
}

// What this context keeps for one plan.
struct Executor::Instance {
  Instance(const std::shared_ptr<const SharedPlan>& shared, Stream& stream, bool reuse_memory)
      : owner(shared),
        binder(shared->plan(), stream.device().info(), reuse_memory),
        locations(shared->plan().storages.size()),
        watchpoints(shared->plan().launches.size()),
        chains(stream, shared->plan()) {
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
  Replay replay;
  Chains chains;
  bool loaded = false;
};

Executor::Executor(std::shared_ptr<Stream> stream, const ModelOptions& options,
                   const std::atomic<bool>& cancelled, bool guard)
    : shared_stream_(std::move(stream)),
      stream_(*shared_stream_),
      device_(stream_.device()),
      reuse_memory_(options.reuse_memory),
      flush_interval_(options.flush_interval),
      guard_(guard),
      cancelled_(cancelled) {}

Executor::~Executor() { Abandon(); }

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
  const int64_t waits = stream_.waits();
  stream_.MakeRoom();
  if (stream_.waits() != waits) Wait();
  if (!instance.loaded) Load(instance, *shared, run.dims);
  LocateTemporaries(instance, binding);
  LocateZeroedWords(instance);
  const Buffers inputs = LocateInputs(instance, plan, binding, run.inputs);
  std::vector<Tensor> outputs = BeginAppends(plan, appends, run.inputs);
  LocateOutputs(instance, plan, run, outputs);
  if (guard_) {
    Guards guards(device_, stream_.queue(), plan, plan.launches, run.dims, instance.locations);
    EnqueueLaunches(instance, plan, guards.locations(), run.dims);
    guards.CheckAndCopyBack();
  } else {
    EnqueueLaunches(instance, plan, instance.locations, run.dims);
  }

  if (!instance.faults.empty()) stream_.WatchFault(shared->shared_plan());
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

void Executor::Prepare(const std::shared_ptr<const SharedPlan>& plan, Span<int64_t> dims) {
  Instance& instance = InstanceOf(plan);
  if (!instance.loaded) Load(instance, *plan, dims);
  if (MayChain()) instance.chains.Arrive(dims, /*waits=*/true);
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
  if (!options_->only_enqueues) {
    stream_.Finish();
    recorder_->ReadEvents();
  }
  recorder_->SetWaits(stream_.waits() - waits_before_);
}

void Executor::Abandon() noexcept { stream_.Abandon(); }

Executor::Instance& Executor::InstanceOf(const std::shared_ptr<const SharedPlan>& plan) {
  const auto found = instances_.find(plan.get());
  if (found != instances_.end() && !found->second->owner.expired()) return *found->second;
  std::erase_if(instances_, [](const auto& entry) { return entry.second->owner.expired(); });
  auto instance = std::make_unique<Instance>(plan, stream_, reuse_memory_);
  return *(instances_[plan.get()] = std::move(instance));
}

void Executor::Load(Instance& instance, const SharedPlan& shared, Span<int64_t> dims) {
  const auto start = std::chrono::steady_clock::now();
  const Plan& plan = shared.plan();
  const std::vector<const ocl::Program*> programs =
      BuildPrograms(device_, plan, [this] { ThrowIfCancelled(cancelled_); });
  const std::vector<Weight>& weights = shared.Weights(dims, stream_.queue());
  for (const int storage : shared.resident_weights()) {
    instance.locations[storage] = weights[storage].location();
  }
  instance.kernels.clear();
  for (size_t i = 0; i < plan.launches.size(); ++i) {
    instance.kernels.emplace_back(plan.launches[i], i, *programs[i]);
  }
  if (plan.cache_updates != nullptr) stream_.copier().Prepare();
  stream_.Probe();
  // The time of compiling is not the device's.
  stream_.pacer().Forget();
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

const Tensor* Executor::DestinationOf(const Plan& plan, const ir::GraphRun& run, int output) const {
  if (options_->destinations.empty()) return nullptr;
  const auto link = std::ranges::find(run.model_outputs, output, &std::pair<int, int>::first);
  if (link == run.model_outputs.end()) return nullptr;
  const std::optional<Tensor>& tensor = options_->destinations[link->second];
  const planner::TensorType& type = plan.outputs[output];
  if (!tensor || !tensor->on_device() || tensor->dtype() != type.dtype || tensor->size() == 0 ||
      tensor->extents() != planner::ExtentsIn(type.shape, run.dims)) {
    return nullptr;
  }
  // Kernels may write up to the next alignment, which in the application's cl_mem is not ours.
  const std::shared_ptr<ocl::Buffer> buffer = ocl::BufferOf(*tensor);
  const int64_t reach = planner::AlignStorage(tensor->byte_size());
  const bool is_ours = (buffer->pooled() || buffer->use().is_shared) && buffer->bytes() >= reach;
  return is_ours || reach == tensor->byte_size() ? &*tensor : nullptr;
}

void Executor::LocateOutputs(Instance& instance, const Plan& plan, const ir::GraphRun& run,
                             std::vector<Tensor>& outputs) {
  const Span<int64_t> dims = run.dims;
  const auto allocate = [&](int index, int64_t bytes) {
    if (const Tensor* destination = DestinationOf(plan, run, index)) {
      return stream_.Hold(outputs[index] = *destination).get();
    }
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
  for (const int storage : instance.faults) instance.locations[storage].buffer = &stream_.fault();
  for (const int storage : instance.counters) {
    instance.locations[storage].buffer = &stream_.counters();
  }
}

void Executor::EnqueueLaunches(Instance& instance, const Plan& plan, Span<Location> locations,
                               Span<int64_t> dims) {
  ThrowIfCancelled(cancelled_);
  if (ChainLaunches(instance, plan, locations, dims)) return;
  if (ReplayLaunches(instance, plan, locations, dims)) return;
  EnqueueEach(instance, plan, locations, dims, 0, plan.launches.size());
  instance.replay.Launched();
}

bool Executor::NeedsEachLaunch() const {
  return options_->profile || options_->observe || flush_interval_ > 0;
}

bool Executor::MayChain() const { return !guard_ && device_.pacing().slice_ms <= 0; }

void Executor::EnqueueEach(Instance& instance, const Plan& plan, Span<Location> locations,
                           Span<int64_t> dims, size_t first, size_t end) {
  for (size_t i = first; i < end; ++i) {
    const planner::Launch& launch = plan.launches[i];
    if (!HasWork(launch, dims)) continue;
    for (const Slice& slice : stream_.pacer().Cut(launch, dims)) {
      recorder_->AddLaunch(
          launch, dims, instance.kernels[i].Enqueue(stream_.queue(), locations, dims, slice.range),
          slice.share);
      Pace(slice.ms);
    }
    const int64_t count = stream_.CountLaunch();
    if (flush_interval_ > 0 && count % flush_interval_ == 0) stream_.queue().Flush();
    if (!options_->observe) continue;
    for (const planner::Watchpoint* watchpoint : instance.watchpoints[i])
      Observe(instance, plan, *watchpoint, dims);
  }
}

bool Executor::ChainLaunches(Instance& instance, const Plan& plan, Span<Location> locations,
                             Span<int64_t> dims) {
  Chains& chains = instance.chains;
  if (NeedsEachLaunch() || !MayChain() || !chains.Arrive(dims, options_->awaits_chains)) {
    return false;
  }
  const auto launch = [&](size_t first, size_t end) {
    EnqueueEach(instance, plan, locations, dims, first, end);
  };
  if (!chains.are_checked() && !options_->only_enqueues && chains.Check(locations, dims, launch)) {
    return true;
  }
  if (!chains.are_checked()) return false;
  size_t done = 0;
  for (const Chain& chain : chains.For(locations, dims)) {
    launch(std::exchange(done, chain.end), chain.first);
    chains.Enqueue(chain, locations);
    stream_.CountLaunch();
    recorder_->AddChain(
        Span<planner::Launch>(plan.launches).subspan(chain.first, chain.end - chain.first), dims);
  }
  launch(done, plan.launches.size());
  return true;
}

bool Executor::ReplayLaunches(Instance& instance, const Plan& plan, Span<Location> locations,
                              Span<int64_t> dims) {
  if (!instance.replay.Repeats(stream_, locations, dims) || NeedsEachLaunch() ||
      !instance.replay.Enqueue(stream_, plan, instance.kernels, dims,
                               [this](double ms) { Pace(ms); })) {
    return false;
  }
  for (const planner::Launch& launch : plan.launches) {
    if (!HasWork(launch, dims)) continue;
    stream_.CountLaunch();
    for (const Slice& slice : stream_.pacer().Cut(launch, dims)) {
      recorder_->AddLaunch(launch, dims, nullptr, slice.share);
    }
  }
  return true;
}

void Executor::Pace(double ms) {
  stream_.pacer().Add(stream_.queue(), ms, /*holds_back=*/!options_->only_enqueues);
  ThrowIfCancelled(cancelled_);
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
  recorder_->ReadEvents();
}

}  // namespace onnxcl::executor
