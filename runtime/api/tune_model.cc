#include "runtime/api/tune_model.h"

#include "ops/reference/evaluate.h"
#include "runtime/base/error.h"
#include "runtime/compiler/checks/kernel_checks.h"
#include "runtime/compiler/stages.h"
#include "runtime/compiler/tuning_file.h"
#include "runtime/executor/plan_runner.h"
#include "runtime/passes/optimize.h"
#include "runtime/passes/split_tables.h"

namespace onnxcl {
namespace {

// Keeps every graph that runs on the device, with its first inputs. All tensors stay on the host.
class RecordingBackend : public ir::Backend {
 public:
  RecordingBackend(const ocl::Device& device, const ModelOptions& options,
                   compiler::KernelChecks& checks)
      : device_(device), options_(options), checks_(checks) {}

  std::shared_ptr<const ir::Executable> Compile(std::unique_ptr<ir::Graph> graph) override {
    passes::SplitLargeTables(*graph, device_.info().max_allocation_bytes);
    passes::Optimize(*graph, options_);
    auto compiled = std::make_shared<Compiled>();
    if (compiler::RunsOnDevice(*graph, device_.info())) {
      compiled->plan = checks_.Plan(*graph, {.device = device_.info(), .model = options_});
    }
    compiled->graph = std::move(graph);
    return compiled;
  }

  std::vector<Tensor> Run(const std::shared_ptr<const ir::Executable>& executable,
                          const ir::GraphRun& run) override {
    const auto& compiled = static_cast<const Compiled&>(*executable);
    if (compiled.plan == nullptr)
      return reference::EvaluateGraph(*compiled.graph, run.inputs, run.dims);
    const auto [place, is_new] = places_.try_emplace(compiled.graph.get(), graphs_.size());
    if (is_new) graphs_.push_back({compiled.graph, {run.inputs.begin(), run.inputs.end()}});
    ++graphs_[place->second].runs;
    return executor::PlanRunner(device_, compiled.plan, run.inputs,
                                {.guard = false, .dims = {run.dims.begin(), run.dims.end()}})
        .Run();
  }

  Tensor ToHost(const Tensor& tensor) override { return tensor; }
  void NoteHostNode(const ir::Origin& /*origin*/) override {}
  void CheckCancelled() override {}

  const std::vector<tuning::RecordedGraph>& graphs() const { return graphs_; }

 private:
  struct Compiled : ir::Executable {
    std::shared_ptr<ir::Graph> graph;
    std::shared_ptr<const planner::Plan> plan;
  };

  const ocl::Device& device_;
  const ModelOptions& options_;
  compiler::KernelChecks& checks_;
  std::vector<tuning::RecordedGraph> graphs_;
  std::map<const ir::Graph*, size_t> places_;
};

}  // namespace

tuning::TuneReport TuneModel(const ModelSource& source, const ocl::Device& device,
                             const ModelOptions& given, Span<Datum> inputs,
                             const tuning::TuneOptions& options) {
  const auto program = interpreter::ModelProgram::Load(source, given.limits, reference::Evaluate);
  ModelOptions model = given;
  model.fp32_nodes = program->MatchNodes(given.fp32_nodes);
  RefuseUnsupported(program->info());
  return TuneProgram(*program, device, model, inputs, options);
}

tuning::TuneReport TuneProgram(const interpreter::ModelProgram& program, const ocl::Device& device,
                               const ModelOptions& model, Span<Datum> inputs,
                               const tuning::TuneOptions& options) {
  // A file that cannot be written should not show only after the search.
  compiler::SaveTunedChoices(device, model, {});
  compiler::KernelChecks checks(device);
  RecordingBackend backend(device, model, checks);
  program.Run(inputs, std::vector<bool>(program.info().outputs.size(), true), backend);
  return tuning::Tune(device, model, checks, backend.graphs(), options);
}

}  // namespace onnxcl
