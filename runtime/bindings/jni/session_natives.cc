// Sessions, states and values.

#include <map>
#include <string>
#include <vector>

#include "runtime/bindings/jni/natives.h"

namespace onnxcl::jni {
namespace {

struct SessionHandle {
  KeptCallbacks callbacks;
  Context context;
  size_t output_count;
  onnxcl_run_report report = {};
};

// As in Native.java.
constexpr jint kKeepsOnDevice = 1;
constexpr jint kOnlyEnqueues = 2;
constexpr jint kReports = 4;

Context& ContextOf(jlong session) { return FromHandle<SessionHandle>(session).context; }
State& StateOf(jlong state) { return FromHandle<StateHandle>(state).state; }
Value& ValueOf(jlong value) { return FromHandle<Value>(value); }

// Those handles that are not 0.
std::map<size_t, Value> ByPosition(JNIEnv* env, jlongArray values) {
  const Shape handles = ToShape(env, values);
  std::map<size_t, Value> given;
  for (size_t i = 0; i < handles.size(); ++i) {
    if (handles[i] != 0) given.emplace(i, ValueOf(handles[i]));
  }
  return given;
}

jlong CreateSession(JNIEnv* /*env*/, jlong handle, jlong queue) {
  const auto& [callbacks, model] = FromHandle<ModelHandle>(handle);
  return ToHandle(SessionHandle{
      callbacks, queue == 0 ? Context(model) : Context(model, FromHandle<QueueHandle>(queue).queue),
      model.output_count()});
}

void Cancel(JNIEnv* /*env*/, jlong session) { ContextOf(session).Cancel(); }

jlongArray Run(JNIEnv* env, jlong handle, jlong state, jlongArray inputs, jlongArray destinations,
               jint flags) {
  auto& session = FromHandle<SessionHandle>(handle);
  std::vector<Value> given;
  for (const jlong input : ToShape(env, inputs)) given.push_back(ValueOf(input));
  RunOptions options;
  options.destinations = ByPosition(env, destinations);
  if (state != 0) options.state = &StateOf(state);
  if ((flags & kKeepsOnDevice) != 0) options.keep_on_device.assign(session.output_count, 1);
  if ((flags & kReports) != 0) options.report = &session.report;
  const std::vector<Value> outputs = (flags & kOnlyEnqueues) != 0
                                         ? session.context.Enqueue(given, options)
                                         : session.context.Run(given, options);
  for (const Value& output : outputs) {
    if (output.kind() != ONNXCL_VALUE_TENSOR || output.dtype() == ONNXCL_STRING) {
      throw Error(ONNXCL_UNSUPPORTED, "the Java API gives only numeric tensors; use the C API");
    }
  }
  Shape handles;
  for (const Value& output : outputs) handles.push_back(ToHandle(output));
  return ToLongs(env, handles);
}

jlongArray RunStatistics(JNIEnv* env, jlong session) {
  const onnxcl_run_report& run = FromHandle<SessionHandle>(session).report;
  return ToLongs(env,
                 {run.launches, run.host_nodes, run.waits, run.arena_bytes, run.weight_bytes,
                  run.device_bytes, static_cast<int64_t>(run.compile_ms * 1e3), run.graphs_compiled,
                  run.programs_built, run.programs_from_cache, run.allocations});
}

jlongArray Prepare(JNIEnv* env, jlong session, jlong state, jobjectArray dims, jlongArray examples,
                   jdouble tune_seconds, jboolean keeps_on_device, jboolean frames,
                   jobject java_callbacks) {
  const size_t kept =
      keeps_on_device == JNI_TRUE ? FromHandle<SessionHandle>(session).output_count : 0;
  const Callbacks callbacks(env, java_callbacks);
  const onnxcl_prepare_report report = ContextOf(session).Prepare(
      {.dims = ToStrings(env, dims),
       .examples = ByPosition(env, examples),
       .keep_on_device = std::vector<uint8_t>(kept, 1),
       .state = state != 0 ? &StateOf(state) : nullptr,
       .tune_seconds = tune_seconds,
       .frames = frames == JNI_TRUE,
       .progress = [&](int64_t done, int64_t total) { return callbacks.Proceeds(done, total); }});
  return ToLongs(
      env, {report.graphs_compiled, report.sizes_tried, report.sizes_refused, report.is_exhaustive,
            report.depends_on_data, report.programs_built, report.programs_from_cache});
}

jlong ToDevice(JNIEnv* /*env*/, jlong session, jlong value) {
  return ToHandle(ContextOf(session).ToDevice(ValueOf(value)));
}

void Read(JNIEnv* env, jlong session, jlong value, jobject destination) {
  const DirectBuffer buffer(env, destination);
  ContextOf(session).Read(ValueOf(value), buffer.data, buffer.size);
}

jlong CreateState(JNIEnv* env, jlong handle, jobjectArray names) {
  const std::vector<std::string> texts = ToStrings(env, names);
  std::vector<std::pair<std::string, std::string>> pairs;
  for (size_t i = 0; i + 1 < texts.size(); i += 2) pairs.emplace_back(texts[i], texts[i + 1]);
  const ModelHandle& model = FromHandle<ModelHandle>(handle);
  return ToHandle(StateHandle{model.callbacks, State(model.model, pairs)});
}

jlong CopyState(JNIEnv* /*env*/, jlong state) { return ToHandle(FromHandle<StateHandle>(state)); }

jlongArray StatePairs(JNIEnv* env, jlong state) {
  Shape positions;
  for (const onnxcl_state_pair& pair : StateOf(state).pairs()) {
    positions.push_back(static_cast<int64_t>(pair.input));
    positions.push_back(static_cast<int64_t>(pair.output));
  }
  return ToLongs(env, positions);
}

jlong StateLength(JNIEnv* /*env*/, jlong state) { return StateOf(state).length(); }
void ResetState(JNIEnv* /*env*/, jlong state) { StateOf(state).Reset(); }
void TruncateState(JNIEnv* /*env*/, jlong state, jlong length) { StateOf(state).Truncate(length); }

jlong WrapTensor(JNIEnv* env, jint type, jlongArray shape, jobject bytes) {
  const DirectBuffer buffer(env, bytes);
  return ToHandle(Value::Wrap(type, ToShape(env, shape), buffer.data, buffer.size));
}

jlong CreateShared(JNIEnv* env, jlong device, jint type, jlongArray shape) {
  return ToHandle(
      Value::Shared(FromHandle<DeviceHandle>(device).device, type, ToShape(env, shape)));
}

jint TensorType(JNIEnv* /*env*/, jlong value) { return ValueOf(value).dtype(); }
jlongArray TensorShape(JNIEnv* env, jlong value) { return ToLongs(env, ValueOf(value).shape()); }

jobject TensorBuffer(JNIEnv* env, jlong handle) {
  const Value& value = ValueOf(handle);
  void* data = const_cast<void*>(onnxcl_tensor_data(value.get()));
  if (data == nullptr) return nullptr;
  return env->NewDirectByteBuffer(data, static_cast<jlong>(value.byte_size()));
}

}  // namespace

Methods SessionMethods() {
  return {
      Method<CreateSession>("createSession", "(JJ)J"),
      Method<Release<SessionHandle>>("releaseSession", "(J)V"),
      Method<Cancel>("cancel", "(J)V"),
      Method<Run>("run", "(JJ[J[JI)[J"),
      Method<RunStatistics>("runStatistics", "(J)[J"),
      Method<Prepare>("prepare", "(JJ[[B[JDZZLorg/onnxcl/Callbacks;)[J"),
      Method<ToDevice>("toDevice", "(JJ)J"),
      Method<Read>("read", "(JJLjava/nio/ByteBuffer;)V"),
      Method<CreateState>("createState", "(J[[B)J"),
      Method<CopyState>("copyState", "(J)J"),
      Method<Release<StateHandle>>("releaseState", "(J)V"),
      Method<StatePairs>("statePairs", "(J)[J"),
      Method<StateLength>("stateLength", "(J)J"),
      Method<ResetState>("resetState", "(J)V"),
      Method<TruncateState>("truncateState", "(JJ)V"),
      Method<WrapTensor>("wrapTensor", "(I[JLjava/nio/ByteBuffer;)J"),
      Method<CreateShared>("createShared", "(JI[J)J"),
      Method<TensorType>("tensorType", "(J)I"),
      Method<TensorShape>("tensorShape", "(J)[J"),
      Method<TensorBuffer>("tensorBuffer", "(J)Ljava/nio/ByteBuffer;"),
      Method<Release<Value>>("releaseTensor", "(J)V"),
  };
}

}  // namespace onnxcl::jni
