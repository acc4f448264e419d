#include "runtime/api/model.h"

#include <algorithm>
#include <atomic>
#include <optional>
#include <set>

#include "ops/reference/evaluate.h"
#include "runtime/api/prepare.h"
#include "runtime/api/run_backend.h"
#include "runtime/api/run_queue.h"
#include "runtime/base/error.h"
#include "runtime/interpreter/model_program.h"

namespace onnxcl {
namespace {

const Tensor* DestinationOf(const RunOptions& options, size_t output) {
  if (options.destinations.empty()) return nullptr;
  const std::optional<Tensor>& tensor = options.destinations.at(output);
  return tensor ? &*tensor : nullptr;
}

std::vector<bool> OutputsForHost(const ModelInfo& info, const RunOptions& options) {
  std::vector<bool> to_host = options.keep_on_device;
  if (to_host.empty()) to_host.resize(info.outputs.size());
  if (to_host.size() != info.outputs.size()) {
    Fail(ErrorKind::kInvalidInput, "keep_on_device has ", to_host.size(), " entries for ",
         info.outputs.size(), " outputs");
  }
  to_host.flip();
  for (size_t i = 0; i < to_host.size(); ++i) {
    if (options.only_enqueues || DestinationOf(options, i) != nullptr) to_host[i] = false;
  }
  return to_host;
}

// Kernels write a destination while they still read the inputs.
void CheckDestinations(const ModelInfo& info, Span<Datum> inputs, const RunOptions& options) {
  if (options.destinations.empty()) return;
  std::set<const void*> used;
  const auto is_new = [&](const Tensor& tensor) {
    const auto* buffer = dynamic_cast<const ocl::Buffer*>(tensor.buffer().get());
    return buffer != nullptr && used.insert(buffer->handle()).second;
  };
  for (const Datum& input : inputs) std::ranges::for_each(TensorsOf(input), is_new);
  for (size_t i = 0; i < info.outputs.size(); ++i) {
    const Tensor* tensor = DestinationOf(options, i);
    if (tensor == nullptr || !tensor->on_device() || is_new(*tensor)) continue;
    Fail(ErrorKind::kInvalidInput, "the destination of output '", info.outputs[i].name,
         "' is also an input, another destination or a cache");
  }
}

void CheckFits(const Datum& output, const Tensor& destination, const std::string& name) {
  const Tensor& tensor = output.tensor;
  if (output.kind != Datum::Kind::kTensor || tensor.dtype() == DType::kString) {
    Fail(ErrorKind::kInvalidInput, "output '", name, "' is not numeric, so it has no destination");
  }
  if (tensor.dtype() == destination.dtype() && tensor.extents() == destination.extents()) return;
  Fail(ErrorKind::kInvalidInput, "output '", name, "' is ", Name(tensor.dtype()), " ",
       FormatExtents(tensor.extents()), ", but its destination is ", Name(destination.dtype()), " ",
       FormatExtents(destination.extents()));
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
    const RunQueue::Turn turn = queue->TakeTurn();
    api::RunBackend backend(model->state_->compiler, executor.get(), options, cancelled);
    auto result = body(backend);
    backend.End();
    return result;
  }

  std::shared_ptr<Model> model;
  std::shared_ptr<RunQueue> queue;
  std::atomic<bool> busy = false;
  std::atomic<bool> cancelled = false;
  std::unique_ptr<executor::Executor> executor;
};

RunContext::RunContext(std::shared_ptr<Model> model, std::shared_ptr<RunQueue> queue)
    : state_(std::make_unique<State>()) {
  if (queue == nullptr) queue = std::make_shared<RunQueue>(model->device());
  if (queue->device() != model->device()) {
    Fail(ErrorKind::kInvalidInput, "the queue is another device's; load the model on that device");
  }
  if (model->device() != nullptr) {
    state_->executor = std::make_unique<executor::Executor>(
        queue->stream(), model->state_->compiler.options(), state_->cancelled);
  }
  state_->queue = std::move(queue);
  state_->model = std::move(model);
}

RunContext::~RunContext() {
  const RunQueue::Turn turn = state_->queue->TakeTurn();
  state_->executor.reset();
}

std::vector<Datum> RunContext::Run(Span<Datum> inputs, const RunOptions& options) {
  const interpreter::ModelProgram& program = *state_->model->state_->program;
  const std::vector<bool> to_host = OutputsForHost(program.info(), options);
  CheckDestinations(program.info(), inputs, options);
  RunQueue& queue = *state_->queue;
  return state_->Run(options, [&](api::RunBackend& backend) {
    std::vector<Datum> outputs = program.Run(inputs, to_host, backend);
    for (size_t i = 0; i < outputs.size() && !options.plan_only; ++i) {
      if (const Tensor* destination = DestinationOf(options, i)) {
        CheckFits(outputs[i], *destination, program.info().outputs[i].name);
        queue.Deliver(outputs[i].tensor, *destination);
        outputs[i] = *destination;
      } else {
        PlaceOutput(backend, to_host[i], outputs[i]);
      }
    }
    backend.CheckCancelled();
    if (options.only_enqueues && queue.stream() != nullptr) {
      std::vector<Tensor> results;
      for (const Datum& output : outputs) {
        results.insert(results.end(), TensorsOf(output).begin(), TensorsOf(output).end());
      }
      queue.stream()->Leave(results);
    }
    return outputs;
  });
}

PrepareReport RunContext::Prepare(const PrepareOptions& options) {
  Model::State& model = *state_->model->state_;
  const std::vector<bool> to_host =
      OutputsForHost(model.program->info(), {.keep_on_device = options.keep_on_device});
  const BusyScope scope(state_->busy);
  state_->cancelled = false;
  const RunQueue::Turn turn = state_->queue->TakeTurn();
  if (options.frames) state_->queue->PrepareFrames();
  return api::Prepare(*model.program, model.compiler, state_->executor.get(), state_->cancelled,
                      to_host, options);
}

void RunContext::Cancel() { state_->cancelled = true; }

Tensor RunContext::ToDevice(const Tensor& tensor) {
  return state_->Run({}, [&](api::RunBackend& backend) { return backend.ToDevice(tensor); });
}

Tensor RunContext::ToHost(const Tensor& tensor) {
  return state_->Run({}, [&](api::RunBackend& backend) { return backend.ToHost(tensor); });
}

}  // namespace onnxcl
