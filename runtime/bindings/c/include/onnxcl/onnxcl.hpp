// C++17 over the C API, whose comments apply here too. Failures throw onnxcl::Error. Copies of a
// Device, Model or Value share one handle, and get() gives it for the rest of the C API.

#ifndef ONNXCL_ONNXCL_HPP_
#define ONNXCL_ONNXCL_HPP_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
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
// Returning false cancels the call.
using Progress = std::function<bool(int64_t done, int64_t total)>;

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

template <typename Struct>
Struct Sized() {
  Struct zeroed = {};
  zeroed.struct_size = sizeof(zeroed);
  return zeroed;
}

// Carries an exception of the application's callback across the C API.
struct ProgressCall {
  static int32_t Report(void* self, int64_t done, int64_t total) noexcept {
    auto& call = *static_cast<ProgressCall*>(self);
    try {
      return !call.progress || call.progress(done, total) ? 0 : 1;
    } catch (...) {
      call.thrown = std::current_exception();
      return 1;
    }
  }
  void Finish(onnxcl_status status) const {
    if (thrown) std::rethrow_exception(thrown);
    ThrowIfFailed(status);
  }

  const Progress& progress;
  std::exception_ptr thrown;
};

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
  void WriteReport(const std::string& path, const std::string& filter = "",
                   const Progress& progress = {}) const {
    detail::ProgressCall call = {progress, nullptr};
    call.Finish(onnxcl_device_write_report(get(), path.c_str(),
                                           filter.empty() ? nullptr : filter.c_str(),
                                           detail::ProgressCall::Report, &call));
  }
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
  static Value Shared(const Device& device, onnxcl_dtype dtype, const Shape& shape) {
    return Make(onnxcl_tensor_create_shared, device.get(), dtype, shape.data(), shape.size());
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

  // Throws unless this is a host tensor of T, or a shared one that is not in use.
  template <typename T>
  const T* data() const {
    const auto* elements = static_cast<const T*>(onnxcl_tensor_data(get()));
    if (on_device() && elements == nullptr) {
      throw Error(ONNXCL_INVALID_ARGUMENT, "the tensor is on the device");
    }
    if (dtype() != DTypeOf(elements)) {
      throw Error(ONNXCL_INVALID_ARGUMENT, std::string("the value is not a tensor of ") +
                                               onnxcl_dtype_name(DTypeOf(elements)));
    }
    return elements;
  }
  // Of a shared tensor.
  template <typename T>
  T* mutable_data() {
    return const_cast<T*>(data<T>());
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

// These two start from their defaults.
struct Frame : onnxcl_frame {
  Frame() : onnxcl_frame(detail::Sized<onnxcl_frame>()) {}
};
struct Conversion : onnxcl_conversion {
  Conversion(int32_t tensor_width, int32_t tensor_height)
      : onnxcl_conversion(detail::Sized<onnxcl_conversion>()) {
    width = tensor_width;
    height = tensor_height;
  }
};

// `source`, in the upright frame, fills `target`, in the tensor.
struct Placement {
  Placement(const onnxcl_frame& frame, const onnxcl_conversion& conversion) {
    ThrowIfFailed(onnxcl_frame_placement(&frame, &conversion, &source, &target));
  }

  onnxcl_rectangle source = {};
  onnxcl_rectangle target = {};
};

// Work that is done in order, and not waited for until Wait or Notify. Copies share one handle.
class Queue {
 public:
  explicit Queue(const Device& device, void* cl_queue = nullptr)
      : handle_(detail::Make<onnxcl_queue>(onnxcl_queue_create, device.get(), cl_queue),
                onnxcl_queue_release) {}

  Value Convert(const onnxcl_frame& frame, const onnxcl_conversion& conversion) {
    return Value(detail::Make<onnxcl_value>(onnxcl_queue_convert, get(), &frame, &conversion));
  }
  void Read(const Value& value, void* buffer, size_t capacity) {
    ThrowIfFailed(onnxcl_queue_read(get(), value.get(), buffer, capacity));
  }
  void AfterClEvent(void* event) { ThrowIfFailed(onnxcl_queue_after_cl_event(get(), event)); }
  // A cl_event for the caller to release.
  void* Mark() { return detail::Make<void>(onnxcl_queue_mark, get()); }
  void Wait() { ThrowIfFailed(onnxcl_queue_wait(get())); }
  // `done` is called on another thread, with null or with what Wait would throw. It must not throw.
  void Notify(std::function<void(std::exception_ptr)> done) {
    using Done = decltype(done);
    const auto call = [](void* function, onnxcl_status status, const char* message) noexcept {
      const std::unique_ptr<Done> owned(static_cast<Done*>(function));
      (*owned)(status == ONNXCL_OK ? nullptr : std::make_exception_ptr(Error(status, message)));
    };
    auto* function = new Done(std::move(done));
    const onnxcl_status status = onnxcl_queue_notify(get(), call, function);
    if (status != ONNXCL_OK) delete function;
    ThrowIfFailed(status);
  }
  onnxcl_queue_statistics statistics() const { return *onnxcl_queue_get_statistics(get()); }
  onnxcl_queue* get() const { return handle_.get(); }

 private:
  std::shared_ptr<onnxcl_queue> handle_;
};

struct PrepareOptions {
  // As "tokens=1:512".
  std::vector<std::string> dims;
  // By the input's position.
  std::map<size_t, Value> examples = {};
  std::vector<uint8_t> keep_on_device = {};
  const State* state = nullptr;
  double tune_seconds = 0;
  bool frames = false;
  Progress progress = {};
};

struct RunOptions {
  // Empty, or for each output whether it stays on the device.
  std::vector<uint8_t> keep_on_device;
  // Receives the run's statistics.
  onnxcl_run_report* report = nullptr;
  // Its inputs are left out of those given, unless all are given to start it from other values.
  // Its outputs are left out of the results.
  State* state = nullptr;
  // Tensors to write outputs to, by the output's position.
  std::map<size_t, Value> destinations = {};
};

// One run at a time. Give each thread a context of its own; they share the model's weights.
class Context {
 public:
  explicit Context(const Model& model)
      : Context(model, detail::Make<onnxcl_context>(onnxcl_context_create, model.get())) {}
  Context(const Model& model, const Queue& queue)
      : Context(model,
                detail::Make<onnxcl_context>(onnxcl_context_create_on, model.get(), queue.get())) {}

  std::vector<Value> Run(const std::vector<Value>& inputs, const RunOptions& options = {}) {
    return Call(onnxcl_context_run, Value::Handles(inputs), nullptr, options);
  }
  std::vector<Value> RunNamed(const std::map<std::string, Value>& inputs,
                              const RunOptions& options = {}) {
    return CallNamed(onnxcl_context_run, inputs, options);
  }
  // For a context with a queue. The results are ready for its later work at once.
  std::vector<Value> Enqueue(const std::vector<Value>& inputs, const RunOptions& options = {}) {
    return Call(onnxcl_context_enqueue, Value::Handles(inputs), nullptr, options);
  }
  std::vector<Value> EnqueueNamed(const std::map<std::string, Value>& inputs,
                                  const RunOptions& options = {}) {
    return CallNamed(onnxcl_context_enqueue, inputs, options);
  }
  onnxcl_prepare_report Prepare(const PrepareOptions& options = {}) {
    std::vector<const char*> dims;
    dims.reserve(options.dims.size());
    for (const std::string& text : options.dims) dims.push_back(text.c_str());
    const auto examples = ByPosition(options.examples, input_count_);
    detail::ProgressCall call = {options.progress, nullptr};
    auto prepare = detail::Sized<onnxcl_prepare_options>();
    prepare.dims = dims.data();
    prepare.dim_count = dims.size();
    prepare.examples = examples.data();
    prepare.keep_on_device = KeepFlags(options.keep_on_device);
    prepare.state = options.state != nullptr ? options.state->get() : nullptr;
    prepare.tune_seconds = options.tune_seconds;
    prepare.frames = options.frames ? 1 : 0;
    prepare.progress = detail::ProgressCall::Report;
    prepare.progress_data = &call;
    const onnxcl_prepare_report* report = nullptr;
    call.Finish(onnxcl_context_prepare(get(), &prepare, &report));
    return *report;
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
  Context(const Model& model, onnxcl_context* handle)
      : handle_(handle, onnxcl_context_release),
        input_count_(model.input_count()),
        output_count_(model.output_count()) {}

  const uint8_t* KeepFlags(const std::vector<uint8_t>& keep) const {
    if (!keep.empty() && keep.size() != output_count_) {
      throw Error(ONNXCL_INVALID_ARGUMENT, "keep_on_device needs one entry for each output");
    }
    return keep.empty() ? nullptr : keep.data();
  }

  static std::vector<const onnxcl_value*> ByPosition(const std::map<size_t, Value>& values,
                                                     size_t count) {
    std::vector<const onnxcl_value*> handles(count);
    for (const auto& [position, value] : values) {
      if (position >= count) throw Error(ONNXCL_INVALID_ARGUMENT, "no input or output is there");
      handles[position] = value.get();
    }
    return handles;
  }

  std::vector<Value> Call(decltype(&onnxcl_context_run) function,
                          std::vector<const onnxcl_value*> given, const char* const* names,
                          const RunOptions& options) {
    const auto destinations = ByPosition(options.destinations, output_count_);
    auto run = detail::Sized<onnxcl_run_options>();
    run.keep_on_device = KeepFlags(options.keep_on_device);
    run.report = options.report != nullptr ? 1 : 0;
    run.state = options.state != nullptr ? options.state->get() : nullptr;
    run.input_names = names;
    run.destinations = options.destinations.empty() ? nullptr : destinations.data();
    if (run.state != nullptr && names == nullptr && given.size() != input_count_) {
      MakeRoomFor(*options.state, given);
    }
    std::vector<onnxcl_value*> outputs(output_count_);
    ThrowIfFailed(
        function(get(), given.data(), given.size(), outputs.data(), outputs.size(), &run));
    outputs.erase(std::remove(outputs.begin(), outputs.end(), nullptr), outputs.end());
    if (options.report != nullptr) *options.report = *onnxcl_context_report(get());
    return std::vector<Value>(outputs.begin(), outputs.end());
  }

  std::vector<Value> CallNamed(decltype(&onnxcl_context_run) function,
                               const std::map<std::string, Value>& inputs,
                               const RunOptions& options) {
    std::vector<const char*> names;
    std::vector<const onnxcl_value*> given;
    for (const auto& [name, value] : inputs) {
      names.push_back(name.c_str());
      given.push_back(value.get());
    }
    names.push_back(nullptr);  // An empty list must not look like none.
    return Call(function, given, names.data(), options);
  }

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
