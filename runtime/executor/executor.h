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

void ThrowIfCancelled(const std::atomic<bool>& cancelled);

// Runs plans for one context: it owns the queue, the arena and the kernel objects. A run of a model
// is Begin, any number of Runs, and then End, or Abandon after any failure.
class Executor {
 public:
  // `guard` runs the launches within Guards, for tests: it is slow, and cannot observe layers.
  Executor(const ocl::Device& device, const ModelOptions& options,
           const std::atomic<bool>& cancelled, bool guard = false);
  ~Executor();

  // Both must stay until End or Abandon.
  void Begin(const RunOptions& options, Recorder& recorder);
  // Waits only if an output is wanted on the host.
  std::vector<Tensor> Run(const std::shared_ptr<const SharedPlan>& plan, const ir::GraphRun& run);
  // The upload has ended after the next wait.
  Tensor ToDevice(const Tensor& tensor);
  Tensor ToHost(const Tensor& tensor);
  void End();
  void Abandon() noexcept;

 private:
  struct Instance;
  struct PendingFault {
    std::shared_ptr<const SharedPlan> plan;
    Tensor word;
  };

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
  void LocateOutputs(Instance& instance, const planner::Plan& plan, Span<int64_t> dims,
                     std::vector<Tensor>& outputs);
  // The copy has its elements after the next wait.
  Tensor Download(const Tensor& tensor);
  void LocateZeroedWords(Instance& instance);
  void EnqueueLaunches(Instance& instance, const planner::Plan& plan, Span<Location> locations,
                       Span<int64_t> dims);
  void Observe(const Instance& instance, const planner::Plan& plan,
               const planner::Watchpoint& watchpoint, Span<int64_t> dims);
  void Wait();

  const ocl::Device& device_;
  bool reuse_memory_;
  int flush_interval_;
  bool guard_;
  const std::atomic<bool>& cancelled_;

  std::unordered_map<const SharedPlan*, std::unique_ptr<Instance>> instances_;
  Buffers arena_;
  // Zero between runs, so that they need not clear it; replaced after a failure.
  std::shared_ptr<ocl::Buffer> fault_;
  std::shared_ptr<ocl::Buffer> counters_;
  std::vector<PendingFault> pending_faults_;

  const RunOptions* options_ = nullptr;
  Recorder* recorder_ = nullptr;
  int64_t waits_before_ = 0;
  int64_t launches_since_wait_ = 0;
  Stream stream_;
};

}  // namespace onnxcl::executor
