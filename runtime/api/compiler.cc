#include "runtime/api/compiler.h"

#include <algorithm>
#include <bit>
#include <unordered_set>

#include "ops/cl/plan_graph.h"
#include "ops/host/reference_backend.h"
#include "runtime/base/error.h"
#include "runtime/passes/optimize.h"

namespace onnxcl::api {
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

// CPUs run any kernel at the device's limit. NVIDIA's compiler fits a kernel's registers to its
// required size, and its driver's figure is only advice.
bool KernelsHaveOwnLimits(const ocl::DeviceInfo& device) {
  return device.type != ocl::DeviceType::kCpu && device.nvidia_capability == 0;
}

// The lowest limit among the kernels that cannot run their launch's work-group, if there are any.
std::optional<int64_t> BrokenLimit(const planner::Plan& plan, Span<const ocl::Program*> programs) {
  std::optional<int64_t> lowest;
  const auto* program = programs.begin();
  for (const auto* launches : {&plan.launches, &plan.preparation}) {
    for (const planner::Launch& launch : *launches) {
      const int64_t limit = (*program++)->max_work_group_size();
      if (launch.local[0] * launch.local[1] * launch.local[2] <= limit) continue;
      lowest = std::min(limit, lowest.value_or(limit));
    }
  }
  return lowest;
}

}  // namespace

Compiler::Compiler(const ocl::Device* device, ModelOptions options)
    : device_(device), options_(std::move(options)) {
  passes::CheckPassNames(options_.disabled_passes);
  if (device != nullptr) weights_ = std::make_unique<executor::WeightStore>(*device);
}

std::shared_ptr<const CompiledGraph> Compiler::Compile(std::unique_ptr<ir::Graph> graph,
                                                       const std::function<void()>& checkpoint) {
  passes::Optimize(*graph, options_);
  checkpoint();
  auto compiled = std::make_shared<CompiledGraph>();
  if (device_ != nullptr && (device_->info().doubles || !HasDoubles(*graph))) {
    compiled->plan = std::make_shared<executor::SharedPlan>(
        PlanWithinKernelLimits(*graph, checkpoint), *weights_);
    return compiled;
  }
  compiled->host_nodes = ComputingNodes(*graph);
  if (device_ != nullptr && !compiled->host_nodes.empty()) {
    device_->Log(LogLevel::kWarning,
                 absl::StrCat(device_->info().name, " has no float64, so ",
                              compiled->host_nodes.size(), " nodes run slowly on the host"));
  }
  compiled->reference = host::ReferenceBackend().Compile(std::move(graph));
  return compiled;
}

std::shared_ptr<const planner::Plan> Compiler::PlanWithinKernelLimits(
    ir::Graph& graph, const std::function<void()>& checkpoint) const {
  ops::PlanOptions options = {.device = device_->info(), .model = options_};
  while (true) {
    std::shared_ptr<const planner::Plan> plan = ops::PlanGraph(graph, options);
    if (!KernelsHaveOwnLimits(device_->info())) return plan;
    const std::optional<int64_t> limit =
        BrokenLimit(*plan, executor::BuildPrograms(*device_, *plan, checkpoint));
    if (!limit) return plan;
    if (*limit < 1 || *limit >= options.device.max_work_group_size) {
      Fail(ErrorKind::kDevice, "a kernel needs larger work-groups than the ", *limit, " that ",
           device_->info().name, " allows it");
    }
    options.device.max_work_group_size = std::bit_floor<uint64_t>(*limit);
    device_->Log(LogLevel::kInfo, absl::StrCat("planning again for work-groups of at most ",
                                               options.device.max_work_group_size));
  }
}

}  // namespace onnxcl::api
