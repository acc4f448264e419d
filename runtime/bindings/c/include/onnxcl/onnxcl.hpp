// C++17 over the C API, whose comments apply here too. Failures throw onnxcl::Error. Copies of a
// Device, Model or Value share one handle, and get() gives it for the rest of the C API.

#ifndef ONNXCL_ONNXCL_HPP_
#define ONNXCL_ONNXCL_HPP_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "onnxcl/onnxcl.h"

namespace onnxcl {
// Keeps these names apart from the classes inside the library.
inline namespace v1 {

class Error : public std::runtime_error {
 public:
  Error(onnxcl_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  onnxcl_status status() const { return status_; }

 private:
  onnxcl_status status_;
};

inline void ThrowIfFailed(onnxcl_status status) {
  if (status != ONNXCL_OK) throw Error(status, onnxcl_last_error());
}

using Shape = std::vector<int64_t>;

constexpr onnxcl_dtype DTypeOf(const float*) { return ONNXCL_FLOAT32; }
constexpr onnxcl_dtype DTypeOf(const double*) { return ONNXCL_FLOAT64; }
constexpr onnxcl_dtype DTypeOf(const bool*) { return ONNXCL_BOOL; }
constexpr onnxcl_dtype DTypeOf(const int8_t*) { return ONNXCL_INT8; }
constexpr onnxcl_dtype DTypeOf(const int16_t*) { return ONNXCL_INT16; }
constexpr onnxcl_dtype DTypeOf(const int32_t*) { return ONNXCL_INT32; }
constexpr onnxcl_dtype DTypeOf(const int64_t*) { return ONNXCL_INT64; }
constexpr onnxcl_dtype DTypeOf(const uint8_t*) { return ONNXCL_UINT8; }
constexpr onnxcl_dtype DTypeOf(const uint16_t*) { return ONNXCL_UINT16; }
constexpr onnxcl_dtype DTypeOf(const uint32_t*) { return ONNXCL_UINT32; }
constexpr onnxcl_dtype DTypeOf(const uint64_t*) { return ONNXCL_UINT64; }

namespace detail {

// Calls a function whose last parameter receives a new handle.
template <typename Handle, typename Function, typename... Arguments>
Handle* Make(Function function, Arguments... arguments) {
  Handle* handle = nullptr;
  ThrowIfFailed(function(arguments..., &handle));
  return handle;
}

}  // namespace detail

class Options {
 public:
  Options()
      : handle_(detail::Make<onnxcl_options>(onnxcl_options_create), onnxcl_options_release) {}

  Options& Set(const std::string& key, const std::string& value) {
    ThrowIfFailed(onnxcl_options_set(get(), key.c_str(), value.c_str()));
    return *this;
  }
  Options& SetLog(onnxcl_log_fn log, void* user_data = nullptr) {
    ThrowIfFailed(onnxcl_options_set_log(get(), log, user_data));
    return *this;
  }
  Options& SetExternalData(onnxcl_external_fn read, void* user_data = nullptr) {
    ThrowIfFailed(onnxcl_options_set_external_data(get(), read, user_data));
    return *this;
  }
  Options& SetInitializer(const std::string& name, const onnxcl_value* tensor) {
    ThrowIfFailed(onnxcl_options_set_initializer(get(), name.c_str(), tensor));
    return *this;
  }
  Options& SetClContext(void* context, void* device_id) {
    ThrowIfFailed(onnxcl_options_set_cl_context(get(), context, device_id));
    return *this;
  }
  Options& SetDevice(const onnxcl_device* device) {
    ThrowIfFailed(onnxcl_options_set_device(get(), device));
    return *this;
  }
  onnxcl_options* get() const { return handle_.get(); }

 private:
  std::unique_ptr<onnxcl_options, void (*)(onnxcl_options*)> handle_;
};

class Device {
 public:
  explicit Device(const Options& options = Options())
      : handle_(detail::Make<onnxcl_device>(onnxcl_device_open, options.get()),
                onnxcl_device_release) {}

  const onnxcl_device_info& info() const { return *onnxcl_device_get_info(get()); }
  const onnxcl_device* get() const { return handle_.get(); }

 private:
  friend class Model;
  explicit Device(std::shared_ptr<const onnxcl_device> handle) : handle_(std::move(handle)) {}

  std::shared_ptr<const onnxcl_device> handle_;
};

// A tensor, a sequence of tensors, or an empty optional.
class Value {
 public:
  // Takes ownership.
  explicit Value(onnxcl_value* handle) : handle_(handle, onnxcl_value_release) {}

  static Value Copy(onnxcl_dtype dtype, const Shape& shape, const void* data, size_t bytes) {
    return Make(onnxcl_tensor_create, dtype, shape.data(), shape.size(), data, bytes);
  }
  template <typename T>
  static Value Copy(const Shape& shape, const std::vector<T>& elements) {
    return Copy(DTypeOf(elements.data()), shape, elements.data(), elements.size() * sizeof(T));
  }
  // The caller's memory must outlive the value.
  static Value Wrap(onnxcl_dtype dtype, const Shape& shape, const void* data, size_t bytes) {
    return Make(onnxcl_tensor_wrap, dtype, shape.data(), shape.size(), data, bytes, nullptr,
                nullptr);
  }
  template <typename T>
  static Value Wrap(const Shape& shape, const T* elements, size_t count) {
    return Wrap(DTypeOf(elements), shape, elements, count * sizeof(T));
  }
  static Value WrapClMem(const Device& device, onnxcl_dtype dtype, const Shape& shape,
                         void* memory) {
    return Make(onnxcl_tensor_wrap_cl_mem, device.get(), dtype, shape.data(), shape.size(), memory);
  }
  static Value Strings(const Shape& shape, const std::vector<std::string>& strings) {
    std::vector<const char*> starts;
    std::vector<size_t> lengths;
    for (const std::string& text : strings) {
      starts.push_back(text.data());
      lengths.push_back(text.size());
    }
    return Make(onnxcl_tensor_create_strings, shape.data(), shape.size(), starts.data(),
                lengths.data(), strings.size());
  }
  static Value Sequence(const std::vector<Value>& tensors) {
    return Make(onnxcl_sequence_create, Handles(tensors).data(), tensors.size());
  }
  static Value None() { return Make(onnxcl_none_create); }

  int32_t kind() const { return onnxcl_value_kind(get()); }
  onnxcl_dtype dtype() const { return onnxcl_tensor_dtype(get()); }
  Shape shape() const {
    const int64_t* first = onnxcl_tensor_shape(get());
    return Shape(first, first + onnxcl_tensor_rank(get()));
  }
  size_t size() const { return onnxcl_tensor_element_count(get()); }
  size_t byte_size() const { return onnxcl_tensor_byte_size(get()); }
  bool on_device() const { return onnxcl_tensor_on_device(get()) != 0; }

  // Throws unless this is a host tensor of T.
  template <typename T>
  const T* data() const {
    const auto* elements = static_cast<const T*>(onnxcl_tensor_data(get()));
    if (on_device()) throw Error(ONNXCL_INVALID_ARGUMENT, "the tensor is on the device");
    if (dtype() != DTypeOf(elements)) {
      throw Error(ONNXCL_INVALID_ARGUMENT, std::string("the value is not a tensor of ") +
                                               onnxcl_dtype_name(DTypeOf(elements)));
    }
    return elements;
  }
  template <typename T>
  std::vector<T> ToVector() const {
    return std::vector<T>(data<T>(), data<T>() + size());
  }
  std::string string(size_t index) const {
    size_t length = 0;
    const char* text = onnxcl_tensor_string(get(), index, &length);
    if (text == nullptr) throw Error(ONNXCL_INVALID_ARGUMENT, "the value has no such string");
    return {text, length};
  }
  // Of a sequence.
  std::vector<Value> items() const {
    std::vector<Value> tensors;
    for (size_t i = 0; i < onnxcl_sequence_length(get()); ++i) {
      tensors.push_back(Make(onnxcl_sequence_get, get(), i));
    }
    return tensors;
  }
  const onnxcl_value* get() const { return handle_.get(); }

 private:
  friend class Context;

  template <typename... Arguments>
  static Value Make(Arguments... arguments) {
    return Value(detail::Make<onnxcl_value>(arguments...));
  }
  static std::vector<const onnxcl_value*> Handles(const std::vector<Value>& values) {
    std::vector<const onnxcl_value*> handles;
    handles.reserve(values.size());
    for (const Value& value : values) handles.push_back(value.get());
    return handles;
  }

  std::shared_ptr<onnxcl_value> handle_;
};

class Model {
 public:
  // Takes ownership.
  explicit Model(onnxcl_model* handle) : handle_(handle, onnxcl_model_release) {}

  static Model FromFile(const std::string& path, const Options& options = Options()) {
    return Model(detail::Make<onnxcl_model>(onnxcl_model_load_file, path.c_str(), options.get()));
  }
  // Copies the bytes.
  static Model FromMemory(const void* data, size_t size, const Options& options = Options()) {
    return Model(detail::Make<onnxcl_model>(onnxcl_model_load_memory, data, size, nullptr, nullptr,
                                            options.get()));
  }
  static Model FromDescriptor(int fd, int64_t offset, int64_t size,
                              const Options& options = Options()) {
    return Model(detail::Make<onnxcl_model>(onnxcl_model_load_fd, fd, offset, size, options.get()));
  }

  size_t input_count() const { return onnxcl_model_input_count(get()); }
  size_t output_count() const { return onnxcl_model_output_count(get()); }
  const onnxcl_value_info& input(size_t index) const {
    return Found(onnxcl_model_input(get(), index));
  }
  const onnxcl_value_info& output(size_t index) const {
    return Found(onnxcl_model_output(get(), index));
  }
  const onnxcl_value_info& InferOutput(size_t index) const {
    return *detail::Make<const onnxcl_value_info>(onnxcl_model_infer_output, get(), index);
  }
  size_t overridable_count() const { return onnxcl_model_overridable_count(get()); }
  const onnxcl_value_info& overridable(size_t index) const {
    return Found(onnxcl_model_overridable(get(), index));
  }
  const onnxcl_metadata& metadata() const { return *onnxcl_model_metadata(get()); }
  std::map<std::string, std::string> properties() const {
    std::map<std::string, std::string> all;
    for (size_t i = 0; i < metadata().property_count; ++i) {
      const onnxcl_property& property = *onnxcl_model_property(get(), i);
      all[property.key].assign(property.value, property.value_length);
    }
    return all;
  }
  Device device() const {
    return Device(std::shared_ptr<const onnxcl_device>(handle_, onnxcl_model_device(get())));
  }
  const onnxcl_model* get() const { return handle_.get(); }

 private:
  static const onnxcl_value_info& Found(const onnxcl_value_info* info) {
    if (info == nullptr) throw Error(ONNXCL_INVALID_ARGUMENT, "no input or output has that index");
    return *info;
  }

  std::shared_ptr<onnxcl_model> handle_;
};

// Outputs that are the next run's inputs. A copy moves no data until the two go different ways.
class State {
 public:
  // Each pair names an input and an output. Without any, they are found by the usual names.
  explicit State(const Model& model,
                 const std::vector<std::pair<std::string, std::string>>& pairs = {})
      : handle_(Create(model, pairs), onnxcl_state_release) {}
  State(const State& other)
      : handle_(detail::Make<onnxcl_state>(onnxcl_state_copy, other.get()), onnxcl_state_release) {}
  State(State&&) = default;
  State& operator=(State other) {
    handle_.swap(other.handle_);
    return *this;
  }

  std::vector<onnxcl_state_pair> pairs() const {
    std::vector<onnxcl_state_pair> all(onnxcl_state_pair_count(get()));
    for (size_t i = 0; i < all.size(); ++i) all[i] = *onnxcl_state_get_pair(get(), i);
    return all;
  }
  Value value(size_t pair) const {
    return Value(detail::Make<onnxcl_value>(onnxcl_state_get_value, get(), pair));
  }
  int64_t length() const { return onnxcl_state_length(get()); }
  void Reset() { ThrowIfFailed(onnxcl_state_reset(get())); }
  void Truncate(int64_t length) { ThrowIfFailed(onnxcl_state_truncate(get(), length)); }
  onnxcl_state* get() const { return handle_.get(); }

 private:
  static onnxcl_state* Create(const Model& model,
                              const std::vector<std::pair<std::string, std::string>>& pairs) {
    std::vector<const char*> inputs;
    std::vector<const char*> outputs;
    for (const auto& [input, output] : pairs) {
      inputs.push_back(input.c_str());
      outputs.push_back(output.c_str());
    }
    return detail::Make<onnxcl_state>(onnxcl_state_create, model.get(), inputs.data(),
                                      outputs.data(), pairs.size());
  }

  std::unique_ptr<onnxcl_state, void (*)(onnxcl_state*)> handle_;
};

struct RunOptions {
  // Empty, or for each output whether it stays on the device.
  std::vector<uint8_t> keep_on_device;
  // Receives the run's statistics.
  onnxcl_run_report* report = nullptr;
  // Its inputs are left out of those given, unless all are given to start it from other values.
  // Its outputs are left out of the results.
  State* state = nullptr;
};

// One run at a time. Give each thread a context of its own; they share the model's weights.
class Context {
 public:
  explicit Context(const Model& model)
      : handle_(detail::Make<onnxcl_context>(onnxcl_context_create, model.get()),
                onnxcl_context_release),
        input_count_(model.input_count()),
        output_count_(model.output_count()) {}

  std::vector<Value> Run(const std::vector<Value>& inputs, const RunOptions& options = {}) {
    const std::vector<uint8_t>& keep = options.keep_on_device;
    if (!keep.empty() && keep.size() != output_count_) {
      throw Error(ONNXCL_INVALID_ARGUMENT, "keep_on_device needs one entry for each output");
    }
    onnxcl_run_options run = {};
    run.struct_size = sizeof(run);
    run.keep_on_device = keep.empty() ? nullptr : keep.data();
    run.report = options.report != nullptr ? 1 : 0;
    run.state = options.state != nullptr ? options.state->get() : nullptr;
    std::vector<const onnxcl_value*> given = Value::Handles(inputs);
    if (run.state != nullptr && given.size() != input_count_) MakeRoomFor(*options.state, given);
    std::vector<onnxcl_value*> outputs(output_count_);
    ThrowIfFailed(onnxcl_context_run(get(), given.data(), given.size(), outputs.data(),
                                     outputs.size(), &run));
    outputs.erase(std::remove(outputs.begin(), outputs.end(), nullptr), outputs.end());
    if (options.report != nullptr) *options.report = *onnxcl_context_report(get());
    return std::vector<Value>(outputs.begin(), outputs.end());
  }
  // From any thread.
  void Cancel() { onnxcl_context_cancel(get()); }

  Value ToDevice(const Value& value) {
    return Value::Make(onnxcl_context_to_device, get(), value.get());
  }
  Value ToHost(const Value& value) {
    return Value::Make(onnxcl_context_to_host, get(), value.get());
  }
  void Read(const Value& value, void* buffer, size_t capacity) {
    ThrowIfFailed(onnxcl_context_read(get(), value.get(), buffer, capacity));
  }
  onnxcl_context* get() const { return handle_.get(); }

 private:
  void MakeRoomFor(const State& state, std::vector<const onnxcl_value*>& inputs) const {
    std::vector<size_t> places;
    for (const onnxcl_state_pair& pair : state.pairs()) places.push_back(pair.input);
    std::sort(places.begin(), places.end());
    if (inputs.size() + places.size() != input_count_ || places.back() >= input_count_) {
      throw Error(ONNXCL_INVALID_ARGUMENT, "give each of the model's inputs that is not state");
    }
    for (const size_t place : places) {
      inputs.insert(inputs.begin() + static_cast<std::ptrdiff_t>(place), nullptr);
    }
  }

  std::unique_ptr<onnxcl_context, void (*)(onnxcl_context*)> handle_;
  size_t input_count_;
  size_t output_count_;
};

}  // namespace v1
}  // namespace onnxcl

#endif  // ONNXCL_ONNXCL_HPP_
