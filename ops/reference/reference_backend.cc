#include "ops/reference/reference_backend.h"

#include "ops/reference/evaluate.h"

namespace onnxcl::reference {
namespace {

struct ScheduledGraph : ir::Executable {
  std::unique_ptr<ir::Graph> graph;
  std::vector<ir::Value> schedule;
};

}  // namespace

std::shared_ptr<const ir::Executable> ReferenceBackend::Compile(std::unique_ptr<ir::Graph> graph) {
  auto executable = std::make_shared<ScheduledGraph>();
  executable->schedule = graph->Schedule();
  executable->graph = std::move(graph);
  return executable;
}

std::vector<Tensor> ReferenceBackend::Run(const std::shared_ptr<const ir::Executable>& executable,
                                          const ir::GraphRun& run) {
  const auto& scheduled = static_cast<const ScheduledGraph&>(*executable);
  return EvaluateSchedule(*scheduled.graph, scheduled.schedule, run.inputs, run.dims);
}

}  // namespace onnxcl::reference
