#include <algorithm>
#include <cstring>
#include <functional>
#include <optional>

#include "runtime/bindings/c/handles.h"
#include "runtime/bindings/c/status.h"

namespace onnxcl::c_api {
namespace {

// The value's one tensor, its sequence's tensors, or none.
bool IsHostNumeric(const Tensor& tensor) {
  return !tensor.on_device() && tensor.dtype() != DType::kString;
}

bool StartsWithin(const Tensor& part, const Tensor& whole) {
  if (!IsHostNumeric(whole)) return false;
  const std::less<> before;
  return !before(part.data(), whole.data()) &&
         before(part.data(), whole.data() + whole.byte_size());
}

// A result may be a passed-on input, whose memory the caller is free to reuse, or a constant at
// any address in the model file.
bool NeedsCopy(const Tensor& result, Span<Datum> inputs) {
  if (!IsHostNumeric(result) || result.size() == 0) return false;
  const int alignment = std::max(Bits(result.dtype()) / 8, 1);
  if (reinterpret_cast<uintptr_t>(result.data()) % alignment != 0) return true;
  for (const Datum& input : inputs) {
    for (const Tensor& tensor : TensorsOf(input)) {
      if (StartsWithin(result, tensor)) return true;
    }
  }
  return false;
}

Tensor Copy(const Tensor& tensor) {
  Tensor copy(tensor.dtype(), tensor.extents());
  std::memcpy(copy.mutable_data(), tensor.data(), tensor.byte_size());
  return copy;
}

std::unique_ptr<onnxcl_value> MakeResult(const onnxcl_context& context, Datum result,
                                         Span<Datum> inputs) {
  auto value = std::make_unique<onnxcl_value>();
  for (Tensor& tensor : TensorsOf(result)) {
    if (tensor.on_device()) value->device = context.model->device();
    if (NeedsCopy(tensor, inputs)) tensor = Copy(tensor);
  }
  value->datum = std::move(result);
  return value;
}

// In the model's order. Those left out are null.
std::vector<const onnxcl_value*> Ordered(const ModelInfo& info, Span<const onnxcl_value*> inputs,
                                         const char* const* names) {
  if (names == nullptr) {
    CheckArgument(inputs.size() == info.inputs.size(), "the model takes ", info.inputs.size(),
                  " inputs, not ", inputs.size());
    return {inputs.begin(), inputs.end()};
  }
  std::vector<const onnxcl_value*> ordered(info.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string name = NotNull(names[i], "a name");
    const size_t place =
        std::ranges::find(info.inputs, name, &ValueInfo::name) - info.inputs.begin();
    CheckArgument(place < ordered.size(), "the model has no input '", name, "'");
    CheckArgument(ordered[place] == nullptr, "input '", name, "' is given twice");
    ordered[place] = NotNull(inputs[i], "value");
  }
  return ordered;
}

std::vector<std::optional<Tensor>> Destinations(const onnxcl_context& context,
                                                const onnxcl_value* const* given,
                                                const std::vector<bool>& is_state) {
  std::vector<std::optional<Tensor>> tensors(given != nullptr ? is_state.size() : 0);
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (given[i] == nullptr) continue;
    const Datum& datum = Accept(context.model->device().get(), given[i]);
    CheckArgument(datum.kind == Datum::Kind::kTensor && !is_state[i], "destination ", i,
                  " is no tensor, or its output is state");
    tensors[i] = datum.tensor;
  }
  return tensors;
}

onnxcl_run_report ToReport(const RunReport& run, const ocl::DeviceStatistics& device) {
  return {.launches = run.launches,
          .host_nodes = run.host_nodes,
          .waits = run.waits,
          .arena_bytes = run.arena_bytes,
          .arena_lower_bound_bytes = run.arena_lower_bound_bytes,
          .weight_bytes = run.weight_bytes,
          .device_bytes = run.device_bytes,
          .compile_ms = run.compile_ms,
          .programs_built = device.programs_built,
          .programs_from_cache = device.programs_from_cache,
          .allocations = device.allocations,
          .graphs_compiled = run.graphs_compiled};
}

void Run(onnxcl_context& context, Span<const onnxcl_value*> listed,
         absl::Span<onnxcl_value*> outputs, const onnxcl_run_options& given, bool only_enqueues) {
  const ModelInfo& info = context.model->info();
  const ocl::Device* device = context.model->device().get();
  CheckArgument(context.has_queue || !only_enqueues,
                "only a context that was created on a queue can enqueue");
  const std::vector<const onnxcl_value*> inputs = Ordered(info, listed, given.input_names);
  CheckArgument(outputs.size() == info.outputs.size(), "the model gives ", info.outputs.size(),
                " outputs, not ", outputs.size());
  ModelState* state = given.state != nullptr ? &given.state->state : nullptr;
  CheckArgument(state == nullptr || state->model() == context.model,
                "the state belongs to another model");
  std::vector<bool> is_state_input(inputs.size());
  std::vector<bool> is_state_output(outputs.size());
  for (const StatePair pair : state != nullptr ? state->pairs() : Span<StatePair>()) {
    is_state_input[pair.input] = is_state_output[pair.output] = true;
  }
  std::vector<Datum> data(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == nullptr && given.input_names != nullptr) {
      CheckArgument(is_state_input[i] || info.inputs[i].is_optional, "input '", info.inputs[i].name,
                    "' is missing");
    } else if (inputs[i] != nullptr || !is_state_input[i]) {
      data[i] = Accept(device, inputs[i]);
    }
  }

  RunReport report;
  RunOptions options = {.destinations = Destinations(context, given.destinations, is_state_output),
                        .only_enqueues = only_enqueues};
  if (given.report != 0) options.report = &report;
  if (given.keep_on_device != nullptr) {
    options.keep_on_device.assign(given.keep_on_device, given.keep_on_device + outputs.size());
  }
  std::vector<std::unique_ptr<onnxcl_value>> results;
  for (Datum& result : state != nullptr ? state->Run(context.context, data, options)
                                        : context.context.Run(data, options)) {
    const size_t i = results.size();
    if (given.destinations != nullptr && given.destinations[i] != nullptr) {
      results.push_back(std::make_unique<onnxcl_value>(*given.destinations[i]));
    } else {
      results.push_back(is_state_output[i] ? nullptr
                                           : MakeResult(context, std::move(result), data));
    }
  }
  if (given.report != 0) context.report = ToReport(report, StatisticsOf(device));
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = results[i].release();
}

onnxcl_value* Transfer(onnxcl_context& context, const onnxcl_value* value, bool to_device) {
  Datum result = Accept(context.model->device().get(), value);
  for (Tensor& tensor : TensorsOf(result)) {
    if (tensor.dtype() == DType::kString || tensor.on_device() == to_device) continue;
    tensor = to_device ? context.context.ToDevice(tensor) : context.context.ToHost(tensor);
  }
  return MakeResult(context, std::move(result), {value->datum}).release();
}

void Read(onnxcl_context& context, const onnxcl_value* value, void* buffer, size_t capacity) {
  const Datum& datum = Accept(context.model->device().get(), value);
  const Tensor& tensor = datum.tensor;
  Tensor target = BufferFor(datum, buffer, capacity);
  if (tensor.size() == 0) return;
  const Tensor on_host = tensor.on_device() ? context.context.ToHost(tensor) : tensor;
  std::memmove(target.mutable_data(), on_host.data(), on_host.byte_size());
}

onnxcl_status GuardedRun(onnxcl_context* context, const onnxcl_value* const* inputs,
                         size_t input_count, onnxcl_value** outputs, size_t output_count,
                         const onnxcl_run_options* options, bool only_enqueues) {
  return Guard([&] {
    if (output_count > 0) std::fill_n(NotNull(outputs, "outputs"), output_count, nullptr);
    if (input_count > 0) NotNull(inputs, "inputs");
    Run(*NotNull(context, "context"), {inputs, input_count}, {outputs, output_count},
        ReadStruct(options, "onnxcl_run_options"), only_enqueues);
  });
}

}  // namespace
}  // namespace onnxcl::c_api

using onnxcl::c_api::Create;
using onnxcl::c_api::Guard;
using onnxcl::c_api::GuardedRun;
using onnxcl::c_api::NotNull;
using onnxcl::c_api::Transfer;

onnxcl_status onnxcl_context_create(const onnxcl_model* model, onnxcl_context** context) {
  return Create(context, [&] { return new onnxcl_context(NotNull(model, "model")->model, {}); });
}

onnxcl_status onnxcl_context_create_on(const onnxcl_model* model, onnxcl_queue* queue,
                                       onnxcl_context** context) {
  return Create(context, [&] {
    return new onnxcl_context(NotNull(model, "model")->model, NotNull(queue, "queue")->queue);
  });
}

void onnxcl_context_release(onnxcl_context* context) { delete context; }

onnxcl_status onnxcl_context_run(onnxcl_context* context, const onnxcl_value* const* inputs,
                                 size_t input_count, onnxcl_value** outputs, size_t output_count,
                                 const onnxcl_run_options* options) {
  return GuardedRun(context, inputs, input_count, outputs, output_count, options, false);
}

onnxcl_status onnxcl_context_enqueue(onnxcl_context* context, const onnxcl_value* const* inputs,
                                     size_t input_count, onnxcl_value** outputs,
                                     size_t output_count, const onnxcl_run_options* options) {
  return GuardedRun(context, inputs, input_count, outputs, output_count, options, true);
}

void onnxcl_context_cancel(onnxcl_context* context) {
  if (context != nullptr) context->context.Cancel();
}

const onnxcl_run_report* onnxcl_context_report(const onnxcl_context* context) {
  return context != nullptr && context->report ? &*context->report : nullptr;
}

onnxcl_status onnxcl_context_to_device(onnxcl_context* context, const onnxcl_value* value,
                                       onnxcl_value** result) {
  return Create(result, [&] { return Transfer(*NotNull(context, "context"), value, true); });
}

onnxcl_status onnxcl_context_to_host(onnxcl_context* context, const onnxcl_value* value,
                                     onnxcl_value** result) {
  return Create(result, [&] { return Transfer(*NotNull(context, "context"), value, false); });
}

onnxcl_status onnxcl_context_read(onnxcl_context* context, const onnxcl_value* value, void* buffer,
                                  size_t capacity) {
  return Guard([&] { onnxcl::c_api::Read(*NotNull(context, "context"), value, buffer, capacity); });
}
