// The methods of org.onnxcl.Native. Its callers make sure that handles are open and that nothing
// is null.

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <memory>
#include <system_error>
#include <vector>

#include "runtime/bindings/jni/java_objects.h"

namespace onnxcl::jni {
namespace {

// The callbacks come first in each, so that they outlive whatever may call them.
struct ModelHandle {
  std::shared_ptr<Callbacks> callbacks;
  Model model;
};

struct SessionHandle {
  std::shared_ptr<Callbacks> callbacks;
  Context context;
};

struct StateHandle {
  std::shared_ptr<Callbacks> callbacks;
  State state;
};

using Outputs = std::vector<Value>;

template <typename T>
jlong ToHandle(T object) {
  return reinterpret_cast<jlong>(new T(std::move(object)));
}

template <typename T>
T& FromHandle(jlong handle) {
  return *reinterpret_cast<T*>(handle);  // NOLINT(performance-no-int-to-ptr)
}

template <typename T>
void Release(JNIEnv* /*env*/, jlong handle) {
  delete &FromHandle<T>(handle);
}

// Calls use(element), and drops the local reference, of which a thread has few.
template <typename Element, typename Use>
auto WithElement(JNIEnv* env, jobjectArray array, jsize index, Use use) {
  jobject element = env->GetObjectArrayElement(array, index);
  auto result = use(env, static_cast<Element>(element));
  env->DeleteLocalRef(element);
  return result;
}

// `settings` alternates keys and values.
template <typename Load>
jlong LoadModel(JNIEnv* env, jobjectArray settings, jobject java_callbacks, bool reads_external,
                Load load) {
  const auto callbacks = std::make_shared<Callbacks>(env, java_callbacks);
  Options options;
  for (jsize i = 0; i + 1 < env->GetArrayLength(settings); i += 2) {
    options.Set(WithElement<jbyteArray>(env, settings, i, ToString),
                WithElement<jbyteArray>(env, settings, i + 1, ToString));
  }
  options.SetLog(Callbacks::Log, callbacks.get());
  if (reads_external) options.SetExternalData(Callbacks::ReadExternal, callbacks.get());
  return ToHandle(ModelHandle{callbacks, load(options)});
}

jbyteArray Version(JNIEnv* env) { return ToUtf8(env, onnxcl_version()); }

jlong LoadFile(JNIEnv* env, jbyteArray path, jobjectArray settings, jobject callbacks,
               jboolean reads_external) {
  return LoadModel(env, settings, callbacks, reads_external, [&](const Options& options) {
    return Model::FromFile(ToString(env, path), options);
  });
}

jlong LoadDescriptor(JNIEnv* env, jint fd, jlong offset, jlong size, jobjectArray settings,
                     jobject callbacks, jboolean reads_external) {
  return LoadModel(env, settings, callbacks, reads_external, [&](const Options& options) {
    return Model::FromDescriptor(fd, offset, size, options);
  });
}

jlong LoadBuffer(JNIEnv* env, jobject bytes, jobjectArray settings, jobject callbacks,
                 jboolean reads_external) {
  return LoadModel(env, settings, callbacks, reads_external, [&](const Options& options) {
    const DirectBuffer buffer(env, bytes);
    onnxcl_model* model = nullptr;
    ThrowIfFailed(onnxcl_model_load_memory(buffer.data, buffer.size, Callbacks::NoRelease, nullptr,
                                           options.get(), &model));
    return Model(model);
  });
}

// Desktop Java does not reveal a file's descriptor.
jint OpenFile(JNIEnv* env, jbyteArray path) {
  const std::string name = ToString(env, path);
  const int fd = open(name.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (fd >= 0) return fd;
  const std::string cause = std::generic_category().message(errno);
  throw Error(ONNXCL_INVALID_ARGUMENT, "cannot open " + name + ": " + cause);
}

void CloseFile(JNIEnv* /*env*/, jint fd) { close(fd); }

jbyteArray DeviceName(JNIEnv* env, jlong model) {
  return ToUtf8(env, FromHandle<ModelHandle>(model).model.device().info().name);
}

// The standard texts, then the key and the value of each property.
jobjectArray MetadataTexts(JNIEnv* env, jlong handle) {
  const Model& model = FromHandle<ModelHandle>(handle).model;
  const onnxcl_metadata& own = model.metadata();
  std::vector<std::string> texts = {own.producer_name, own.producer_version, own.domain,
                                    own.description,   own.graph_name,       own.graph_description};
  for (const auto& [key, value] : model.properties()) texts.insert(texts.end(), {key, value});
  const auto count = static_cast<jsize>(texts.size());
  jobjectArray array = env->NewObjectArray(count, env->FindClass("[B"), nullptr);
  if (array == nullptr) throw JavaExceptionPending();
  for (jsize i = 0; i < count; ++i) {
    jbyteArray text = ToUtf8(env, texts[i]);
    env->SetObjectArrayElement(array, i, text);
    env->DeleteLocalRef(text);
  }
  return array;
}

jlong ModelVersion(JNIEnv* /*env*/, jlong model) {
  return FromHandle<ModelHandle>(model).model.metadata().version;
}

jint ValueCount(JNIEnv* /*env*/, jlong handle, jboolean is_output) {
  const Model& model = FromHandle<ModelHandle>(handle).model;
  return static_cast<jint>(is_output == JNI_TRUE ? model.output_count() : model.input_count());
}

const onnxcl_value_info& Declared(jlong handle, jboolean is_output, jint index) {
  const Model& model = FromHandle<ModelHandle>(handle).model;
  return is_output == JNI_TRUE ? model.output(index) : model.input(index);
}

jbyteArray ValueName(JNIEnv* env, jlong model, jboolean is_output, jint index) {
  return ToUtf8(env, Declared(model, is_output, index).name);
}

jint ValueType(JNIEnv* /*env*/, jlong model, jboolean is_output, jint index) {
  return Declared(model, is_output, index).dtype;
}

jlongArray ValueShape(JNIEnv* env, jlong model, jboolean is_output, jint index) {
  const onnxcl_value_info& info = Declared(model, is_output, index);
  return info.rank < 0 ? nullptr : ToLongs(env, Shape(info.shape, info.shape + info.rank));
}

jlong CreateSession(JNIEnv* /*env*/, jlong handle) {
  const ModelHandle& model = FromHandle<ModelHandle>(handle);
  return ToHandle(SessionHandle{model.callbacks, Context(model.model)});
}

void Cancel(JNIEnv* /*env*/, jlong session) { FromHandle<SessionHandle>(session).context.Cancel(); }

jlong CreateState(JNIEnv* env, jlong handle, jobjectArray names) {
  std::vector<std::pair<std::string, std::string>> pairs;
  for (jsize i = 0; i + 1 < env->GetArrayLength(names); i += 2) {
    pairs.emplace_back(WithElement<jbyteArray>(env, names, i, ToString),
                       WithElement<jbyteArray>(env, names, i + 1, ToString));
  }
  const ModelHandle& model = FromHandle<ModelHandle>(handle);
  return ToHandle(StateHandle{model.callbacks, State(model.model, pairs)});
}

State& StateOf(jlong handle) { return FromHandle<StateHandle>(handle).state; }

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

jlong Run(JNIEnv* env, jlong session, jlong state, jintArray types, jobjectArray shapes,
          jobjectArray buffers) {
  const auto direct = [](JNIEnv* thread, jobject buffer) { return DirectBuffer(thread, buffer); };
  std::vector<Value> inputs;
  for (jsize i = 0; i < env->GetArrayLength(types); ++i) {
    jint type = 0;
    env->GetIntArrayRegion(types, i, 1, &type);
    const DirectBuffer buffer = WithElement<jobject>(env, buffers, i, direct);
    const Shape shape = WithElement<jlongArray>(env, shapes, i, ToShape);
    inputs.push_back(Value::Wrap(type, shape, buffer.data, buffer.size));
  }
  RunOptions options;
  if (state != 0) options.state = &StateOf(state);
  Outputs outputs = FromHandle<SessionHandle>(session).context.Run(inputs, options);
  for (const Value& output : outputs) {
    if (output.kind() != ONNXCL_VALUE_TENSOR || output.dtype() == ONNXCL_STRING) {
      throw Error(ONNXCL_UNSUPPORTED, "the Java API gives only numeric tensors; use the C API");
    }
  }
  return ToHandle(std::move(outputs));
}

jint OutputType(JNIEnv* /*env*/, jlong outputs, jint index) {
  return FromHandle<Outputs>(outputs).at(index).dtype();
}

jlongArray OutputShape(JNIEnv* env, jlong outputs, jint index) {
  return ToLongs(env, FromHandle<Outputs>(outputs).at(index).shape());
}

void ReadOutput(JNIEnv* env, jlong session, jlong outputs, jint index, jobject destination) {
  const DirectBuffer buffer(env, destination);
  FromHandle<SessionHandle>(session).context.Read(FromHandle<Outputs>(outputs).at(index),
                                                  buffer.data, buffer.size);
}

// A static native method that calls `Function`, and lets no C++ exception out.
template <auto Function>
struct Guarded;

template <typename Result, typename... Arguments, Result (*Function)(JNIEnv*, Arguments...)>
struct Guarded<Function> {
  static Result Call(JNIEnv* env, jclass /*unused*/, Arguments... arguments) noexcept {
    try {
      return Function(env, arguments...);
    } catch (...) {
      ThrowToJava(env);
      return Result();
    }
  }
};

template <auto Function>
JNINativeMethod Method(const char* name, const char* signature) {
  // The JDK declares these fields without const.
  return {const_cast<char*>(name), const_cast<char*>(signature),
          reinterpret_cast<void*>(&Guarded<Function>::Call)};
}

bool RegisterNatives(JNIEnv* env) {
  const std::array methods = {
      Method<Version>("version", "()[B"),
      Method<LoadFile>("loadFile", "([B[[BLorg/onnxcl/Callbacks;Z)J"),
      Method<LoadDescriptor>("loadDescriptor", "(IJJ[[BLorg/onnxcl/Callbacks;Z)J"),
      Method<LoadBuffer>("loadBuffer", "(Ljava/nio/ByteBuffer;[[BLorg/onnxcl/Callbacks;Z)J"),
      Method<OpenFile>("openFile", "([B)I"),
      Method<CloseFile>("closeFile", "(I)V"),
      Method<Release<ModelHandle>>("releaseModel", "(J)V"),
      Method<DeviceName>("deviceName", "(J)[B"),
      Method<MetadataTexts>("metadataTexts", "(J)[[B"),
      Method<ModelVersion>("modelVersion", "(J)J"),
      Method<ValueCount>("valueCount", "(JZ)I"),
      Method<ValueName>("valueName", "(JZI)[B"),
      Method<ValueType>("valueType", "(JZI)I"),
      Method<ValueShape>("valueShape", "(JZI)[J"),
      Method<CreateSession>("createSession", "(J)J"),
      Method<Release<SessionHandle>>("releaseSession", "(J)V"),
      Method<Cancel>("cancel", "(J)V"),
      Method<CreateState>("createState", "(J[[B)J"),
      Method<CopyState>("copyState", "(J)J"),
      Method<Release<StateHandle>>("releaseState", "(J)V"),
      Method<StatePairs>("statePairs", "(J)[J"),
      Method<StateLength>("stateLength", "(J)J"),
      Method<ResetState>("resetState", "(J)V"),
      Method<TruncateState>("truncateState", "(JJ)V"),
      Method<Run>("run", "(JJ[I[[J[Ljava/nio/ByteBuffer;)J"),
      Method<OutputType>("outputType", "(JI)I"),
      Method<OutputShape>("outputShape", "(JI)[J"),
      Method<ReadOutput>("readOutput", "(JJILjava/nio/ByteBuffer;)V"),
      Method<Release<Outputs>>("releaseOutputs", "(J)V"),
  };
  jclass natives = env->FindClass("org/onnxcl/Native");
  return natives != nullptr &&
         env->RegisterNatives(natives, methods.data(), static_cast<jint>(methods.size())) == JNI_OK;
}

}  // namespace
}  // namespace onnxcl::jni

extern "C" JNIEXPORT jint JNI_OnLoad(JavaVM* vm, void* /*reserved*/) {
  JNIEnv* env = nullptr;
  if (vm->GetEnv(reinterpret_cast<void**>(&env), JNI_VERSION_1_6) != JNI_OK) return JNI_ERR;
  // An app that uses only the C API may load the library from Java without our classes.
  if (env->FindClass("org/onnxcl/Native") == nullptr) {
    env->ExceptionClear();
    return JNI_VERSION_1_6;
  }
  const bool ready = onnxcl::jni::Initialize(vm, env) && onnxcl::jni::RegisterNatives(env);
  return ready ? JNI_VERSION_1_6 : JNI_ERR;
}
