#include "runtime/bindings/c/handles.h"
#include "runtime/bindings/c/status.h"

using onnxcl::ModelState;
using onnxcl::StatePair;
using onnxcl::c_api::Create;
using onnxcl::c_api::Guard;
using onnxcl::c_api::NotNull;

onnxcl_state::onnxcl_state(const ModelState& original) : state(original) {
  for (const StatePair pair : state.pairs()) {
    pairs.push_back({static_cast<size_t>(pair.input), static_cast<size_t>(pair.output)});
  }
}

onnxcl_status onnxcl_state_create(const onnxcl_model* model, const char* const* inputs,
                                  const char* const* outputs, size_t count, onnxcl_state** state) {
  return Create(state, [&] {
    const auto& loaded = NotNull(model, "model")->model;
    std::vector<StatePair> pairs;
    for (size_t i = 0; i < count; ++i) {
      pairs.push_back(NamedStatePair(loaded->info(),
                                     NotNull(NotNull(inputs, "inputs")[i], "a name"),
                                     NotNull(NotNull(outputs, "outputs")[i], "a name")));
    }
    return new onnxcl_state(ModelState(loaded, std::move(pairs)));
  });
}

onnxcl_status onnxcl_state_copy(const onnxcl_state* state, onnxcl_state** copy) {
  return Create(copy, [&] { return new onnxcl_state(NotNull(state, "state")->state); });
}

void onnxcl_state_release(onnxcl_state* state) { delete state; }

size_t onnxcl_state_pair_count(const onnxcl_state* state) {
  return state != nullptr ? state->pairs.size() : 0;
}

const onnxcl_state_pair* onnxcl_state_get_pair(const onnxcl_state* state, size_t index) {
  return index < onnxcl_state_pair_count(state) ? &state->pairs[index] : nullptr;
}

onnxcl_status onnxcl_state_get_value(const onnxcl_state* state, size_t index,
                                     onnxcl_value** value) {
  return Create(value, [&] {
    const ModelState& own = NotNull(state, "state")->state;
    onnxcl::Datum datum = own.Get(index);
    auto device = datum.tensor.on_device() ? own.model()->device() : nullptr;
    return new onnxcl_value{std::move(device), std::move(datum)};
  });
}

int64_t onnxcl_state_length(const onnxcl_state* state) {
  return state != nullptr ? state->state.length() : 0;
}

onnxcl_status onnxcl_state_reset(onnxcl_state* state) {
  return Guard([&] { NotNull(state, "state")->state.Reset(); });
}

onnxcl_status onnxcl_state_truncate(onnxcl_state* state, int64_t length) {
  return Guard([&] { NotNull(state, "state")->state.Truncate(length); });
}
