#include "runtime/compiler/compiler.h"

#include <algorithm>
#include <unordered_set>

#include "ops/reference/reference_backend.h"
#include "runtime/base/error.h"
#include "runtime/compiler/device_plan.h"
#include "runtime/passes/optimize.h"

namespace onnxcl::compiler {
namespace {

bool HasDoubles(const ir::Expr& expr) {
  return !expr.empty() && std::ranges::any_of(ir::PostOrder(expr), [](const ir::ExprNode* node) {
    return node->dtype == DType::kFloat64;
  });
}

bool HasDoubles(ir::Graph& graph) {
  return std::ranges::any_of(graph.Schedule(), [](ir::Value node) {
    const auto* map = node->As<ir::MapOp>();
    return node->dtype == DType::kFloat64 || (map != nullptr && HasDoubles(map->expr)) ||
           HasDoubles(node->prologue) || HasDoubles(node->epilogue);
  });
}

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

bool RunsOnDevice(ir::Graph& graph, const ocl::DeviceInfo& device) {
  return device.doubles || !HasDoubles(graph);
}

Compiler::Compiler(const ocl::Device* device, ModelOptions options)
    : device_(device), options_(std::move(options)) {
  passes::CheckPassNames(options_.disabled_passes);
  if (device == nullptr) return;
  weights_ = std::make_unique<executor::WeightStore>(*device);
  probes_ = std::make_unique<FeatureProbes>(*device);
  tuned_ = LoadTunedChoices(*device, options_);
}

std::shared_ptr<const CompiledGraph> Compiler::Compile(std::unique_ptr<ir::Graph> graph,
                                                       const std::function<void()>& checkpoint,
                                                       const RunOptions& run) {
  const std::shared_ptr<SymbolTable> symbols = graph->symbols();
  passes::Optimize(*graph, options_, run.see_ir);
  checkpoint();
  auto compiled = std::make_shared<CompiledGraph>();
  if (run.report_for != nullptr && RunsOnDevice(*graph, *run.report_for)) {
    compiled->reported = std::make_shared<executor::SharedPlan>(ops::PlanGraph(
        *graph, {.device = *run.report_for, .model = options_, .chooser = ChooserFor(tuned_)}));
  }
  if (device_ != nullptr && RunsOnDevice(*graph, device_->info())) {
    compiled->plan = std::make_shared<executor::SharedPlan>(
        PlanForDevice(*device_, *graph,
                      {.device = device_->info(), .model = options_, .chooser = ChooserFor(tuned_)},
                      checkpoint, probes_.get()),
        *weights_);
    symbols->Freeze();
    return compiled;
  }
  compiled->host_nodes = ComputingNodes(*graph);
  if (device_ != nullptr && !compiled->host_nodes.empty()) {
    device_->Log(LogLevel::kWarning,
                 absl::StrCat(device_->info().name, " has no float64, so ",
                              compiled->host_nodes.size(), " nodes run slowly on the host"));
  }
  compiled->reference = reference::ReferenceBackend().Compile(std::move(graph));
  symbols->Freeze();
  return compiled;
}

}  // namespace onnxcl::compiler
