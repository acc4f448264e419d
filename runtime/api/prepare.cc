#include "runtime/api/prepare.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <random>
#include <utility>

#include "absl/strings/str_join.h"
#include "runtime/api/run_backend.h"
#include "runtime/api/size_search.h"
#include "runtime/api/tune_model.h"
#include "runtime/base/error.h"
#include "runtime/base/tensor_limits.h"
#include "runtime/compiler/problem.h"

namespace onnxcl::api {
namespace {

using Clock = std::chrono::steady_clock;

// Each graph is kept with its kernels, and each refusal costs a lowering.
constexpr int64_t kMostGraphs = 512;
constexpr int64_t kMostRefusals = 512;
constexpr int64_t kTrialsPerProgress = 256;

// A run without elements came to a place where the host reads some.
struct NeedsElements {};
struct NoMemory final : DeviceMemory {};

Tensor Placeholder(DType dtype, Extents extents) {
  return Tensor::OnDevice(dtype, std::move(extents), std::make_shared<NoMemory>());
}

// The tuner compares kernels on these, so floats must vary. Wide integers are indices, lengths and
// masks, for which 1 is the safest guess.
Tensor MadeUp(DType dtype, Extents extents) {
  std::mt19937_64 random;
  if (dtype != DType::kString && (IsFloat(dtype) || Bits(dtype) <= 8)) {
    return compiler::RandomTensor(dtype, std::move(extents), random);
  }
  Tensor tensor(dtype, std::move(extents));
  for (int64_t i = 0; dtype != DType::kString && i < tensor.size(); ++i) tensor.SetInt(i, 1);
  return tensor;
}

bool IsRefusal(const Error& error) {
  return error.kind() == ErrorKind::kInvalidInput || error.kind() == ErrorKind::kInvalidModel ||
         error.kind() == ErrorKind::kUnsupported || error.kind() == ErrorKind::kLimit;
}

// A run whose graphs are kept. A dry one loads them instead of running them.
class PreparingBackend final : public RunBackend {
 public:
  PreparingBackend(compiler::Compiler& compiler, executor::Executor* executor,
                   const RunOptions& options, const std::atomic<bool>& cancelled, bool is_dry)
      : RunBackend(compiler, executor, options, cancelled), loader_(executor), is_dry_(is_dry) {}

  std::vector<Tensor> Run(const std::shared_ptr<const ir::Executable>& executable,
                          const ir::GraphRun& run) override {
    if (!is_dry_ && !run.is_last) return RunBackend::Run(executable, run);
    const auto& graph = static_cast<const compiler::CompiledGraph&>(*executable);
    Load(graph, run.dims);
    if (run.is_last) return std::vector<Tensor>(run.to_host.size());
    if (graph.plan == nullptr || std::ranges::count(run.to_host, true) > 0) throw NeedsElements();
    std::vector<Tensor> outputs;
    for (const planner::TensorType& type : graph.plan->plan().outputs) {
      outputs.push_back(Placeholder(type.dtype, planner::ExtentsIn(type.shape, run.dims)));
    }
    return outputs;
  }

  Tensor ToHost(const Tensor& tensor) override {
    if (dynamic_cast<const NoMemory*>(tensor.buffer().get()) != nullptr) throw NeedsElements();
    return RunBackend::ToHost(tensor);
  }

  void NoteRecompilation(const std::string& /*cause*/) override {}
  bool IsPreparing() const override { return true; }

 private:
  void Load(const compiler::CompiledGraph& graph, Span<int64_t> dims) {
    if (graph.plan != nullptr) loader_->Prepare(graph.plan, dims);
    for (const compiler::CompiledGraph::Stage& stage : graph.stages) Load(*stage.graph, dims);
  }

  executor::Executor* loader_;
  bool is_dry_;
};

class Preparer {
 public:
  Preparer(const interpreter::ModelProgram& program, compiler::Compiler& compiler,
           executor::Executor* executor, const std::atomic<bool>& cancelled,
           const std::vector<bool>& to_host, const PrepareOptions& options)
      : program_(program),
        compiler_(compiler),
        executor_(executor),
        cancelled_(cancelled),
        to_host_(to_host),
        options_(options),
        ranges_(program.info(), options.dims, options.examples),
        search_(ranges_.ranges()) {}

  PrepareReport Prepare() {
    if (!ranges_.assumed().empty()) {
      Warn("preparing only for ", absl::StrJoin(ranges_.assumed(), ", "),
           ", as those dimensions were given no range");
    }
    if (options_.tune_seconds > 0 && executor_ != nullptr) Tune();
    for (; cell_ < search_.cells(); ++cell_) {
      Checkpoint();
      has_run_in_cell_ = false;
      search_.Search(cell_, [this](const Sizes& sizes) { return Try(sizes); });
    }
    Checkpoint();
    if (first_refusal_ && report_.sizes_refused == report_.sizes_tried) {
      throw Error(*first_refusal_);
    }
    if (first_refusal_) {
      Warn("the model refuses ", report_.sizes_refused, " of the sizes: ", first_refusal_->what());
    }
    if (report_.depends_on_data) {
      Warn("what this model compiles depends on its inputs' values, so a run may still compile");
    }
    report_.is_exhaustive = search_.is_exhaustive();
    return report_;
  }

 private:
  template <typename... Parts>
  void Warn(const Parts&... parts) const {
    if (executor_ != nullptr) compiler_.device()->Log(LogLevel::kWarning, absl::StrCat(parts...));
  }

  void Checkpoint() const {
    executor::ThrowIfCancelled(cancelled_);
    if (options_.progress) options_.progress(cell_, search_.cells());
  }

  std::vector<Datum> InputsFor(const Sizes& sizes, Tensor (*make)(DType, Extents)) const {
    std::vector<Datum> inputs = options_.examples;
    inputs.resize(program_.info().inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::optional<Extents> extents = ranges_.ExtentsOf(i, sizes);
      if (!extents) continue;
      const DType dtype = program_.info().inputs[i].dtype;
      CheckTensorLimits(dtype, *extents, compiler_.options().limits);
      inputs[i] = make(dtype, *extents);
    }
    return inputs;
  }

  // The smallest sizes, such as a decoder's one token, get up to half of the time.
  void Tune() {
    const Clock::time_point start = Clock::now();
    const std::chrono::duration<double> budget(std::min(options_.tune_seconds, 1e8));
    Sizes smallest;
    Sizes largest;
    for (const SizeRange& range : ranges_.ranges()) {
      smallest.push_back(range.first);
      largest.push_back(range.last);
    }
    const auto tune = [&](const Sizes& sizes, double share) {
      TuneProgram(*program_.Uncompiled(), *compiler_.device(), compiler_.options(),
                  InputsFor(sizes, MadeUp),
                  {.deadline = start + std::chrono::duration_cast<Clock::duration>(budget * share),
                   .checkpoint = [this] { Checkpoint(); }});
    };
    try {
      if (smallest != largest) tune(smallest, 0.5);
    } catch (const Error& error) {
      if (!IsRefusal(error)) throw;
    }
    tune(largest, 1);
    compiler_.ReloadTuning();
  }

  // False if a dry run cannot go on.
  bool Run(const Sizes& sizes, bool is_dry) {
    RunReport run;
    const RunOptions options = {.report = &run};
    PreparingBackend backend(compiler_, executor_, options, cancelled_, is_dry);
    bool has_ended = true;
    try {
      program_.Run(InputsFor(sizes, is_dry ? Placeholder : MadeUp), to_host_, backend);
    } catch (const NeedsElements&) {
      has_ended = false;
    }
    report_.graphs_compiled += run.graphs_compiled;
    return has_ended;
  }

  bool Try(const Sizes& sizes) {
    if (++report_.sizes_tried % kTrialsPerProgress == 0) Checkpoint();
    const int64_t before = report_.graphs_compiled;
    try {
      if (!Run(sizes, /*is_dry=*/true)) {
        report_.depends_on_data = true;
        if (!has_run_in_cell_ || report_.graphs_compiled > before) Run(sizes, /*is_dry=*/false);
        has_run_in_cell_ = true;
      }
    } catch (const Error& error) {
      if (!IsRefusal(error)) throw;
      if (!first_refusal_) {
        first_refusal_ = sizes.empty() ? error : error.WithContext(ranges_.Describe(sizes));
      }
      if (++report_.sizes_refused > kMostRefusals) {
        throw first_refusal_->WithContext(
            "the model refuses many of the sizes; narrow the ranges or give them steps");
      }
    }
    if (report_.graphs_compiled > kMostGraphs) {
      Fail(ErrorKind::kLimit, "the sizes up to ", ranges_.Describe(sizes), " already need ",
           kMostGraphs, " graphs; narrow the ranges or give them steps");
    }
    return report_.graphs_compiled > before;
  }

  const interpreter::ModelProgram& program_;
  compiler::Compiler& compiler_;
  executor::Executor* executor_;
  const std::atomic<bool>& cancelled_;
  const std::vector<bool>& to_host_;
  const PrepareOptions& options_;
  InputRanges ranges_;
  SizeSearch search_;

  PrepareReport report_;
  std::optional<Error> first_refusal_;
  int64_t cell_ = 0;
  bool has_run_in_cell_ = false;
};

}  // namespace

PrepareReport Prepare(const interpreter::ModelProgram& program, compiler::Compiler& compiler,
                      executor::Executor* executor, const std::atomic<bool>& cancelled,
                      const std::vector<bool>& to_host, const PrepareOptions& options) {
  return Preparer(program, compiler, executor, cancelled, to_host, options).Prepare();
}

}  // namespace onnxcl::api
