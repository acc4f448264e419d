#include "runtime/api/model.h"

#include <algorithm>
#include <atomic>

#include "ops/reference/evaluate.h"
#include "runtime/api/run_backend.h"
#include "runtime/base/error.h"
#include "runtime/interpreter/model_program.h"

namespace onnxcl {
namespace {

std::vector<bool> OutputsForHost(const ModelInfo& info, const RunOptions& options) {
  std::vector<bool> to_host = options.keep_on_device;
  if (to_host.empty()) to_host.resize(info.outputs.size());
  if (to_host.size() != info.outputs.size()) {
    Fail(ErrorKind::kInvalidInput, "keep_on_device has ", to_host.size(), " entries for ",
         info.outputs.size(), " outputs");
  }
  to_host.flip();
  return to_host;
}

// A graph's results are in place already, but not constants, host ops' results or passed-on inputs.
void PlaceOutput(api::RunBackend& backend, bool to_host, Datum& output) {
  const auto place = [&](Tensor& tensor) {
    if (to_host) {
      tensor = backend.ToHost(tensor);
    } else if (!tensor.on_device() && tensor.dtype() != DType::kString) {
      tensor = backend.ToDevice(tensor);
    }
  };
  if (output.kind == Datum::Kind::kTensor) place(output.tensor);
  for (Tensor& item : output.items) place(item);
}

// Claims a context for one call.
class BusyScope {
 public:
  explicit BusyScope(std::atomic<bool>& busy) : busy_(busy) {
    if (busy_.exchange(true)) {
      Fail(ErrorKind::kInvalidInput, "the context is in use; give each thread one of its own");
    }
  }
  ~BusyScope() { busy_ = false; }
  BusyScope(const BusyScope&) = delete;
  BusyScope& operator=(const BusyScope&) = delete;

 private:
  std::atomic<bool>& busy_;
};

}  // namespace

ModelInfo InspectModel(const ModelSource& source, const Limits& limits) {
  return interpreter::ModelProgram::Load(source, limits, reference::Evaluate)->info();
}

std::vector<UnsupportedNode> FindUnsupported(const ModelSource& source, const Limits& limits) {
  return interpreter::ModelProgram::Load(source, limits, reference::Evaluate)->FindUnsupported();
}

struct Model::State {
  std::shared_ptr<ocl::Device> device;
  compiler::Compiler compiler;
  std::unique_ptr<interpreter::ModelProgram> program;
};

std::shared_ptr<Model> Model::Load(const ModelSource& source, std::shared_ptr<ocl::Device> device,
                                   const ModelOptions& options) {
  auto program = interpreter::ModelProgram::Load(source, options.limits, reference::Evaluate);
  RefuseUnsupported(program->info());
  for (const std::string& warning : program->info().warnings) {
    if (device != nullptr) device->Log(LogLevel::kWarning, warning);
  }
  ModelOptions matched = options;
  matched.fp32_nodes = program->MatchNodes(options.fp32_nodes);
  compiler::Compiler compiler(device.get(), std::move(matched));
  return std::shared_ptr<Model>(new Model(
      std::make_unique<State>(State{std::move(device), std::move(compiler), std::move(program)})));
}

Model::Model(std::unique_ptr<State> state) : state_(std::move(state)) {}

Model::~Model() {
  if (state_->device != nullptr) state_->device->buffers().FreeSpares();
}

const ModelInfo& Model::info() const { return state_->program->info(); }
std::vector<ValueInfo> Model::InferOutputs() const { return state_->program->InferOutputs(); }
const std::shared_ptr<ocl::Device>& Model::device() const { return state_->device; }

struct RunContext::State {
  // Calls body(backend) as one run.
  template <typename Body>
  auto Run(const RunOptions& options, Body body) {
    const BusyScope scope(busy);
    cancelled = false;
    api::RunBackend backend(model->state_->compiler, executor.get(), options, cancelled);
    auto result = body(backend);
    backend.End();
    return result;
  }

  std::shared_ptr<Model> model;
  std::atomic<bool> busy = false;
  std::atomic<bool> cancelled = false;
  std::unique_ptr<executor::Executor> executor;
};

RunContext::RunContext(std::shared_ptr<Model> model) : state_(std::make_unique<State>()) {
  if (model->device() != nullptr) {
    state_->executor = std::make_unique<executor::Executor>(
        *model->device(), model->state_->compiler.options(), state_->cancelled);
  }
  state_->model = std::move(model);
}

RunContext::~RunContext() = default;

std::vector<Datum> RunContext::Run(Span<Datum> inputs, const RunOptions& options) {
  const interpreter::ModelProgram& program = *state_->model->state_->program;
  const std::vector<bool> to_host = OutputsForHost(program.info(), options);
  return state_->Run(options, [&](api::RunBackend& backend) {
    std::vector<Datum> outputs = program.Run(inputs, to_host, backend);
    for (size_t i = 0; i < outputs.size() && !options.plan_only; ++i) {
      PlaceOutput(backend, to_host[i], outputs[i]);
    }
    backend.CheckCancelled();
    return outputs;
  });
}

void RunContext::Cancel() { state_->cancelled = true; }

Tensor RunContext::ToDevice(const Tensor& tensor) {
  return state_->Run({}, [&](api::RunBackend& backend) { return backend.ToDevice(tensor); });
}

Tensor RunContext::ToHost(const Tensor& tensor) {
  return state_->Run({}, [&](api::RunBackend& backend) { return backend.ToHost(tensor); });
}

}  // namespace onnxcl
