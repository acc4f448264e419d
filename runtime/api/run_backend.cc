#include "runtime/api/run_backend.h"

#include <algorithm>
#include <map>
#include <set>

#include "ops/reference/reference_backend.h"
#include "runtime/base/error.h"

namespace onnxcl::api {

RunBackend::RunBackend(compiler::Compiler& compiler, executor::Executor* executor,
                       const RunOptions& options, const std::atomic<bool>& cancelled)
    : compiler_(compiler),
      executor_(executor),
      options_(options),
      cancelled_(cancelled),
      recorder_(options.report) {
  if (executor_ != nullptr)
    executor_->Begin(options, options.report_for == nullptr ? recorder_ : unreported_);
}

RunBackend::~RunBackend() {
  if (executor_ != nullptr && !ended_) executor_->Abandon();
}

std::shared_ptr<const ir::Executable> RunBackend::Compile(std::unique_ptr<ir::Graph> graph) {
  auto compiled = compiler_.Compile(
      std::move(graph), [this] { CheckCancelled(); }, options_);
  recorder_.AddCompiledGraph();
  recorder_.AddCompileTime(Clock::now() - resumed_);
  resumed_ = Clock::now();
  return compiled;
}

std::vector<Tensor> RunBackend::Run(const std::shared_ptr<const ir::Executable>& executable,
                                    const ir::GraphRun& run) {
  CheckCancelled();
  const auto& graph = static_cast<const compiler::CompiledGraph&>(*executable);
  if (!graph.stages.empty()) return RunStages(graph, run);
  if (options_.report_for != nullptr && graph.reported != nullptr) {
    const planner::Plan& plan = graph.reported->plan();
    executor::Binder binder(plan, *options_.report_for, compiler_.options().reuse_memory);
    recorder_.AddMemory(graph.reported, binder.Bind(run.dims));
    std::vector<Tensor> described = recorder_.Describe(plan, run.dims);
    if (std::ranges::count(run.to_host, true) > 0) recorder_.MarkWait();
    if (options_.plan_only && run.is_last) return described;
  } else {
    for (const auto& origin : graph.host_nodes) NoteHostNode(*origin);
  }
  std::vector<Tensor> outputs =
      graph.plan != nullptr ? executor_->Run(graph.plan, run) : RunOnHost(graph, run);
  resumed_ = Clock::now();
  return outputs;
}

std::vector<Tensor> RunBackend::RunStages(const compiler::CompiledGraph& graph,
                                          const ir::GraphRun& run) {
  std::map<int, Tensor> tensors;
  for (int i = 0; i < run.inputs.size(); ++i) tensors[i] = run.inputs[i];
  std::set<int> for_host;
  for (size_t i = 0; i < run.to_host.size(); ++i) {
    if (run.to_host[i]) for_host.insert(graph.stage_outputs[i]);
  }
  for (const auto& [stage, wiring] : graph.stages) {
    if (stage->plan == nullptr) for_host.insert(wiring.inputs.begin(), wiring.inputs.end());
  }
  for (const auto& [stage, wiring] : graph.stages) {
    std::vector<Tensor> inputs;
    for (const int place : wiring.inputs) inputs.push_back(tensors.at(place));
    ir::GraphRun part = {.inputs = inputs, .dims = run.dims};
    for (const int place : wiring.outputs) part.to_host.push_back(for_host.contains(place));
    part.is_last = run.is_last && stage == graph.stages.back().graph;
    const std::vector<Tensor> outputs = Run(stage, part);
    for (size_t i = 0; i < outputs.size(); ++i) tensors[wiring.outputs[i]] = outputs[i];
  }
  std::vector<Tensor> outputs;
  outputs.reserve(graph.stage_outputs.size());
  for (const int place : graph.stage_outputs) outputs.push_back(tensors.at(place));
  return outputs;
}

std::vector<Tensor> RunBackend::RunOnHost(const compiler::CompiledGraph& graph,
                                          const ir::GraphRun& run) {
  std::vector<Tensor> inputs;
  for (const Tensor& input : run.inputs) inputs.push_back(ToHost(input));
  ir::GraphRun host_run = run;
  host_run.inputs = inputs;
  return reference::ReferenceBackend().Run(graph.reference, host_run);
}

Tensor RunBackend::ToHost(const Tensor& tensor) {
  if (!tensor.on_device()) return tensor;
  if (executor_ == nullptr) {
    Fail(ErrorKind::kInvalidInput, "a tensor is on a device, but the model runs on the host");
  }
  Tensor copy = executor_->ToHost(tensor);
  resumed_ = Clock::now();
  return copy;
}

void RunBackend::NoteHostNode(const ir::Origin& origin) { recorder_.AddHostNode(origin); }

void RunBackend::NoteRecompilation(const std::string& cause) {
  if (compiler_.device() != nullptr) compiler_.device()->Log(LogLevel::kInfo, cause);
}

void RunBackend::CheckCancelled() { executor::ThrowIfCancelled(cancelled_); }

Tensor RunBackend::ToDevice(const Tensor& tensor) {
  return executor_ == nullptr ? tensor : executor_->ToDevice(tensor);
}

void RunBackend::End() {
  if (executor_ != nullptr) executor_->End();
  if (!options_.only_enqueues) recorder_.MarkWait();
  ended_ = true;
  compiler_.WarnIfTuningIsUnused();
}

}  // namespace onnxcl::api
