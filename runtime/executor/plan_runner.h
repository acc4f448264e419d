#pragma once

#include <memory>
#include <vector>

#include "runtime/cl/device.h"
#include "runtime/planner/plan.h"

namespace onnxcl::executor {

// Runs one plan by itself, for tests and the tuner. Every storage has a buffer of its own.
class PlanRunner {
 public:
  struct Options {
    // Surrounds every storage with bytes that Run checks, and fills what the plan has yet to write
    // with 0xFF, a NaN in most float types.
    bool guard = true;
    // From SymbolTable::Evaluate. Empty: those for the symbols' hints.
    std::vector<int64_t> dims;
  };

  // Builds the programs, uploads the host tensors `inputs` and runs the preparation.
  PlanRunner(const ocl::Device& device, std::shared_ptr<const planner::Plan> plan,
             Span<Tensor> inputs, const Options& options);
  // With guards.
  PlanRunner(const ocl::Device& device, std::shared_ptr<const planner::Plan> plan,
             Span<Tensor> inputs);
  ~PlanRunner();

  // The outputs, on the host. Throws kInternal if a guard, an input or an uploaded tensor has
  // changed, and kInvalidInput on an index out of range.
  std::vector<Tensor> Run();
  // For each launch, the median of its device times in milliseconds, after a warm-up run.
  std::vector<double> Time(int runs);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace onnxcl::executor
