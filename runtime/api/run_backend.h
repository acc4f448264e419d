#pragma once

#include <atomic>
#include <chrono>

#include "runtime/compiler/compiler.h"
#include "runtime/executor/executor.h"

namespace onnxcl::api {

// What the interpreter runs graphs on, for the length of one run. Unless End succeeds, the
// destructor waits out and drops whatever is queued.
class RunBackend : public ir::Backend {
 public:
  // `executor` is null if there is no device. `options` must outlive this.
  RunBackend(compiler::Compiler& compiler, executor::Executor* executor, const RunOptions& options,
             const std::atomic<bool>& cancelled);
  ~RunBackend() override;
  RunBackend(const RunBackend&) = delete;
  RunBackend& operator=(const RunBackend&) = delete;

  std::shared_ptr<const ir::Executable> Compile(std::unique_ptr<ir::Graph> graph) override;
  std::vector<Tensor> Run(const std::shared_ptr<const ir::Executable>& executable,
                          const ir::GraphRun& run) override;
  Tensor ToHost(const Tensor& tensor) override;
  Tensor ToDevice(const Tensor& tensor) override;
  void NoteHostNode(const ir::Origin& origin) override;
  void NoteRecompilation(const std::string& cause) override;
  void CheckCancelled() override;

  void End();

 private:
  using Clock = std::chrono::steady_clock;

  std::vector<Tensor> RunStages(const compiler::CompiledGraph& graph, const ir::GraphRun& run);
  std::vector<Tensor> RunOnHost(const compiler::CompiledGraph& graph, const ir::GraphRun& run);

  compiler::Compiler& compiler_;
  executor::Executor* executor_;
  const RunOptions& options_;
  const std::atomic<bool>& cancelled_;
  executor::Recorder recorder_;
  // What really runs, while the report shows the plans of another device.
  executor::Recorder unreported_;
  // When the interpreter last got control, and so when it began to lower the graph that it hands
  // over.
  Clock::time_point resumed_ = Clock::now();
  bool ended_ = false;
};

}  // namespace onnxcl::api
