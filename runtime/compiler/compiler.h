#pragma once

#include <functional>
#include <memory>

#include "runtime/base/options.h"
#include "runtime/cl/device.h"
#include "runtime/compiler/probes.h"
#include "runtime/compiler/tuning_file.h"
#include "runtime/executor/run_options.h"
#include "runtime/executor/shared_plan.h"
#include "runtime/ir/backend.h"

namespace onnxcl::compiler {

// Whether the device has every type that the graph computes in.
bool RunsOnDevice(ir::Graph& graph, const ocl::DeviceInfo& device);

// Either a plan for the device, or a graph for the host reference.
struct CompiledGraph : ir::Executable {
  std::shared_ptr<const executor::SharedPlan> plan;

  std::shared_ptr<const ir::Executable> reference;
  ir::Origins host_nodes;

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

 private:
  const ocl::Device* device_;
  ModelOptions options_;
  std::unique_ptr<executor::WeightStore> weights_;
  std::unique_ptr<FeatureProbes> probes_;
  TunedChoices tuned_;
};

}  // namespace onnxcl::compiler
