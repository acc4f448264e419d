#include "runtime/compiler/compiler.h"

#include <algorithm>
#include <unordered_set>

#include "ops/reference/reference_backend.h"
#include "runtime/base/error.h"
#include "runtime/passes/optimize.h"
#include "runtime/passes/split_tables.h"

namespace onnxcl::compiler {
namespace {

// The ONNX nodes whose arithmetic the graph does.
ir::Origins ComputingNodes(ir::Graph& graph) {
  ir::Origins origins;
  std::unordered_set<const ir::Origin*> seen;
  for (const ir::Value node : graph.Schedule()) {
    if (node->Is<ir::InputOp>() || node->Is<ir::ConstantOp>()) continue;
    for (const auto& origin : node->origins) {
      if (seen.insert(origin.get()).second) origins.push_back(origin);
    }
  }
  return origins;
}

}  // namespace

Compiler::Compiler(const ocl::Device* device, ModelOptions options)
    : device_(device), options_(std::move(options)) {
  passes::CheckPassNames(options_.disabled_passes);
  if (device == nullptr) return;
  weights_ = std::make_unique<executor::WeightStore>(*device);
  checks_ = std::make_unique<KernelChecks>(*device);
  tuning_ = std::make_unique<AppliedTuning>(*device, options_);
}

std::shared_ptr<const CompiledGraph> Compiler::Compile(std::unique_ptr<ir::Graph> graph,
                                                       const std::function<void()>& checkpoint,
                                                       const RunOptions& run) {
  const std::shared_ptr<SymbolTable> symbols = graph->symbols();
  const auto lacks_doubles = [&](const ocl::DeviceInfo* device) {
    return device != nullptr && !RunsOnDevice(*graph, *device);
  };
  std::shared_ptr<CompiledGraph> compiled;
  if (lacks_doubles(run.report_for) ||
      lacks_doubles(device_ != nullptr ? &device_->info() : nullptr)) {
    Stages stages(*graph);
    compiled = std::make_shared<CompiledGraph>();
    for (size_t i = 0; i < stages.graphs.size(); ++i) {
      compiled->stages.push_back(
          {CompileWhole(std::move(stages.graphs[i]), checkpoint, run), stages.wirings[i]});
    }
    compiled->stage_outputs = stages.outputs;
  } else {
    compiled = CompileWhole(std::move(graph), checkpoint, run);
  }
  symbols->Freeze();
  return compiled;
}

std::shared_ptr<CompiledGraph> Compiler::CompileWhole(std::unique_ptr<ir::Graph> graph,
                                                      const std::function<void()>& checkpoint,
                                                      const RunOptions& run) {
  if (device_ != nullptr) passes::SplitLargeTables(*graph, device_->info().max_allocation_bytes);
  passes::Optimize(*graph, options_, run.see_ir);
  checkpoint();
  auto compiled = std::make_shared<CompiledGraph>();
  if (run.report_for != nullptr && RunsOnDevice(*graph, *run.report_for)) {
    const auto plan = [&](planner::Chooser chooser) {
      return ops::PlanGraph(
          *graph, {.device = *run.report_for, .model = options_, .chooser = std::move(chooser)});
    };
    compiled->reported =
        std::make_shared<executor::SharedPlan>(tuning_ != nullptr ? tuning_->Plan(plan) : plan({}));
  }
  if (device_ != nullptr && RunsOnDevice(*graph, device_->info())) {
    using Depth = KernelChecks::Depth;
    const auto plan = [&](planner::Chooser chooser) {
      return checks_->Plan(
          *graph, {.device = device_->info(), .model = options_, .chooser = std::move(chooser)},
          checkpoint, run.plan_only ? Depth::kRememberedOnly : Depth::kRunKernels);
    };
    compiled->plan = std::make_shared<executor::SharedPlan>(tuning_->Plan(plan), *weights_);
    return compiled;
  }
  compiled->host_nodes = ComputingNodes(*graph);
  if (device_ != nullptr && !compiled->host_nodes.empty()) {
    device_->Log(LogLevel::kWarning,
                 absl::StrCat(device_->info().name, " has no float64, so ",
                              compiled->host_nodes.size(), " nodes that use it run on the host"));
  }
  compiled->reference = reference::ReferenceBackend().Compile(std::move(graph));
  return compiled;
}

void Compiler::WarnIfTuningIsUnused() {
  if (tuning_ != nullptr) tuning_->WarnIfUnused();
}

}  // namespace onnxcl::compiler
