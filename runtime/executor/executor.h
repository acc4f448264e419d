#pragma once

#include <atomic>
#include <memory>
#include <unordered_map>
#include <vector>

#include "runtime/executor/recorder.h"
#include "runtime/executor/stream.h"
#include "runtime/ir/backend.h"

namespace onnxcl::executor {

struct AppendStep;

using Buffers = std::vector<std::shared_ptr<ocl::Buffer>>;

void ThrowIfCancelled(const std::atomic<bool>& cancelled);

// Runs plans for one context: it owns the arena and the kernel objects. A run of a model is Begin,
// any number of Runs, and then End, or Abandon after any failure.
class Executor {
 public:
  // `guard` runs the launches within Guards, for tests: it is slow, and cannot observe layers.
  Executor(std::shared_ptr<Stream> stream, const ModelOptions& options,
           const std::atomic<bool>& cancelled, bool guard = false);
  // On a stream of its own, which queues each launch whole.
  Executor(const ocl::Device& device, const ModelOptions& options,
           const std::atomic<bool>& cancelled, bool guard = false)
      : Executor(std::make_shared<Stream>(device), options, cancelled, guard) {}
  ~Executor();

  // Both must stay until End or Abandon.
  void Begin(const RunOptions& options, Recorder& recorder);
  // Waits only if an output is wanted on the host.
  std::vector<Tensor> Run(const std::shared_ptr<const SharedPlan>& plan, const ir::GraphRun& run);
  // Does what the plan's first run would do only once, and builds its chains.
  void Prepare(const std::shared_ptr<const SharedPlan>& plan, Span<int64_t> dims);
  // The upload has ended after the next wait.
  Tensor ToDevice(const Tensor& tensor);
  Tensor ToHost(const Tensor& tensor);
  // Waits, unless the run only enqueues.
  void End();
  void Abandon() noexcept;

 private:
  struct Instance;

  Instance& InstanceOf(const std::shared_ptr<const SharedPlan>& plan);
  void Load(Instance& instance, const SharedPlan& plan, Span<int64_t> dims);
  void GrowArena(const planner::ArenaLayout& layout);
  void LocateTemporaries(Instance& instance, const Binding& binding);
  // Gives the buffers, which must be held while the launches are queued.
  Buffers LocateInputs(Instance& instance, const planner::Plan& plan, const Binding& binding,
                       Span<Tensor> inputs);
  // Gives the plan's outputs, of which only the caches are on the device as yet.
  std::vector<Tensor> BeginAppends(const planner::Plan& plan, Span<AppendStep> steps,
                                   Span<Tensor> inputs);
  void LocateOutputs(Instance& instance, const planner::Plan& plan, const ir::GraphRun& run,
                     std::vector<Tensor>& outputs);
  // The caller's tensor for this output of the plan, if kernels can write it there.
  const Tensor* DestinationOf(const planner::Plan& plan, const ir::GraphRun& run, int output) const;
  // The copy has its elements after the next wait.
  Tensor Download(const Tensor& tensor);
  void LocateZeroedWords(Instance& instance);
  void EnqueueLaunches(Instance& instance, const planner::Plan& plan, Span<Location> locations,
                       Span<int64_t> dims);
  bool NeedsEachLaunch() const;
  bool MayChain() const;
  void EnqueueEach(Instance& instance, const planner::Plan& plan, Span<Location> locations,
                   Span<int64_t> dims, size_t first, size_t end);
  // These two enqueue everything, or nothing and say so.
  bool ChainLaunches(Instance& instance, const planner::Plan& plan, Span<Location> locations,
                     Span<int64_t> dims);
  bool ReplayLaunches(Instance& instance, const planner::Plan& plan, Span<Location> locations,
                      Span<int64_t> dims);
  void Pace(double ms);
  void Observe(const Instance& instance, const planner::Plan& plan,
               const planner::Watchpoint& watchpoint, Span<int64_t> dims);
  void Wait();

  std::shared_ptr<Stream> shared_stream_;
  Stream& stream_;
  const ocl::Device& device_;
  bool reuse_memory_;
  int flush_interval_;
  bool guard_;
  const std::atomic<bool>& cancelled_;

  std::unordered_map<const SharedPlan*, std::unique_ptr<Instance>> instances_;
  Buffers arena_;

  const RunOptions* options_ = nullptr;
  Recorder* recorder_ = nullptr;
  int64_t waits_before_ = 0;
};

}  // namespace onnxcl::executor
