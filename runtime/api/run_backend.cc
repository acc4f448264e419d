#include "runtime/api/run_backend.h"

#include <algorithm>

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
  recorder_.AddCompileTime(Clock::now() - resumed_);
  resumed_ = Clock::now();
  return compiled;
}

std::vector<Tensor> RunBackend::Run(const std::shared_ptr<const ir::Executable>& executable,
                                    const ir::GraphRun& run) {
  CheckCancelled();
  const auto& graph = static_cast<const compiler::CompiledGraph&>(*executable);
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
  recorder_.MarkWait();
  ended_ = true;
}

}  // namespace onnxcl::api
