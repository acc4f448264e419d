#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "runtime/executor/executor.h"

namespace onnxcl::executor {

// An Executor for one plan without a model, as the self-test, the probes and the tuner need.
class PlanRunner {
 public:
  struct Options {
    // See Guards.
    bool guard = true;
    // From SymbolTable::Evaluate. Empty: the sizes that the plan was compiled for.
    std::vector<int64_t> dims;
  };

  // The first run builds the programs, and uploads the weights and the host tensors `inputs`.
  PlanRunner(const ocl::Device& device, std::shared_ptr<const planner::Plan> plan,
             Span<Tensor> inputs, const Options& options);
  // With guards.
  PlanRunner(const ocl::Device& device, std::shared_ptr<const planner::Plan> plan,
             Span<Tensor> inputs);

  // The outputs, on the host.
  std::vector<Tensor> Run();
  // For each launch, the median of its device times in milliseconds, after a warm-up run.
  std::vector<double> Time(int runs);

 private:
  std::vector<Tensor> RunOnce(const RunOptions& options, bool to_host);

  WeightStore weights_;
  std::shared_ptr<const SharedPlan> plan_;
  std::vector<Tensor> inputs_;
  std::vector<int64_t> dims_;
  std::atomic<bool> cancelled_ = false;
  Executor executor_;
};

}  // namespace onnxcl::executor
