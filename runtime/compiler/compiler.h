#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "runtime/base/options.h"
#include "runtime/cl/device.h"
#include "runtime/compiler/applied_tuning.h"
#include "runtime/compiler/checks/kernel_checks.h"
#include "runtime/compiler/stages.h"
#include "runtime/executor/run_options.h"
#include "runtime/executor/shared_plan.h"
#include "runtime/ir/backend.h"

namespace onnxcl::compiler {

// A plan for the device, a graph for the host reference, or stages of both kinds.
struct CompiledGraph : ir::Executable {
  struct Stage {
    std::shared_ptr<const CompiledGraph> graph;
    Wiring wiring;
  };

  std::shared_ptr<const executor::SharedPlan> plan;

  std::shared_ptr<const ir::Executable> reference;
  ir::Origins host_nodes;

  std::vector<Stage> stages;
  // See Stages::outputs.
  std::vector<int> stage_outputs;

  // With RunOptions::report_for, the plan for that device, if it can run the graph.
  std::shared_ptr<const executor::SharedPlan> reported;
};

// Turns one model's graphs into what its contexts run. Thread-safe.
class Compiler {
 public:
  // `device` may be null, and must outlive this, as this must the compiled graphs.
  Compiler(const ocl::Device* device, ModelOptions options);

  const ocl::Device* device() const { return device_; }
  const ModelOptions& options() const { return options_; }

  // `checkpoint` is called now and then, and may throw to give up. Freezes the graph's symbols.
  std::shared_ptr<const CompiledGraph> Compile(std::unique_ptr<ir::Graph> graph,
                                               const std::function<void()>& checkpoint,
                                               const RunOptions& run);

  // Graphs that are compiled from now on use what is in the tuning file now.
  void ReloadTuning() { tuning_->Reload(options_); }
  // For the end of a run, when every graph that it needs has been compiled.
  void WarnIfTuningIsUnused();

 private:
  std::shared_ptr<CompiledGraph> CompileWhole(std::unique_ptr<ir::Graph> graph,
                                              const std::function<void()>& checkpoint,
                                              const RunOptions& run);

  const ocl::Device* device_;
  ModelOptions options_;
  std::unique_ptr<executor::WeightStore> weights_;
  std::unique_ptr<KernelChecks> checks_;
  std::unique_ptr<AppliedTuning> tuning_;
};

}  // namespace onnxcl::compiler
