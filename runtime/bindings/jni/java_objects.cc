#include "runtime/bindings/jni/java_objects.h"

#include <new>
#include <vector>

namespace onnxcl::jni {
namespace {

// Found while the library loads, as other threads cannot see the application's classes.
struct Java {
  JavaVM* vm = nullptr;
  jclass exception = nullptr;
  jmethodID new_exception = nullptr;
  jmethodID log = nullptr;
  jmethodID proceeds = nullptr;
  jmethodID read_external = nullptr;
};

Java& TheJava() {
  static Java java;
  return java;
}

void CheckJava(JNIEnv* env) {
  if (env->ExceptionCheck() == JNI_TRUE) throw JavaExceptionPending();
}

// The JNIEnv of any thread, such as one that compiles kernels, with room for local references.
class ThreadScope {
 public:
  ThreadScope() {
    JavaVM* vm = TheJava().vm;
    if (vm->GetEnv(reinterpret_cast<void**>(&env_), JNI_VERSION_1_6) != JNI_OK) {
#ifdef __ANDROID__
      attached_ = vm->AttachCurrentThread(&env_, nullptr) == JNI_OK;
#else
      attached_ = vm->AttachCurrentThread(reinterpret_cast<void**>(&env_), nullptr) == JNI_OK;
#endif
      if (!attached_) env_ = nullptr;
    }
    framed_ = env_ != nullptr && env_->PushLocalFrame(kLocalReferences) == JNI_OK;
  }
  ~ThreadScope() {
    if (framed_) env_->PopLocalFrame(nullptr);
    if (attached_) TheJava().vm->DetachCurrentThread();
  }
  ThreadScope(const ThreadScope&) = delete;
  ThreadScope& operator=(const ThreadScope&) = delete;

  // Null if the thread cannot call Java.
  JNIEnv* env() const { return env_; }

 private:
  static constexpr int kLocalReferences = 4;

  JNIEnv* env_ = nullptr;
  bool attached_ = false;
  bool framed_ = false;
};

// Runs body(env) on this thread, and returns whether it succeeded. The runtime carries on after a
// callback, so no exception of either kind may remain.
template <typename Body>
bool CallBack(Body body) noexcept {
  const ThreadScope scope;
  JNIEnv* env = scope.env();
  if (env == nullptr) return false;
  try {
    CheckJava(env);
    body(env);
    CheckJava(env);
    return true;
  } catch (...) {
    env->ExceptionClear();
    return false;
  }
}

void ThrowOnnxclException(JNIEnv* env, onnxcl_status status, const char* message) noexcept {
  const auto length = static_cast<jsize>(std::string_view(message).size());
  jbyteArray utf8 = env->NewByteArray(length);
  if (utf8 == nullptr) return;
  env->SetByteArrayRegion(utf8, 0, length, reinterpret_cast<const jbyte*>(message));
  jobject exception = env->NewObject(TheJava().exception, TheJava().new_exception, status, utf8);
  if (env->ExceptionCheck() == JNI_FALSE) env->Throw(static_cast<jthrowable>(exception));
}

}  // namespace

bool Initialize(JavaVM* vm, JNIEnv* env) {
  Java& java = TheJava();
  java.vm = vm;
  jclass exception = env->FindClass("org/onnxcl/OnnxclException");
  if (exception == nullptr) return false;
  java.exception = static_cast<jclass>(env->NewGlobalRef(exception));
  java.new_exception = env->GetMethodID(exception, "<init>", "(I[B)V");
  if (java.new_exception == nullptr) return false;

  jclass callbacks = env->FindClass("org/onnxcl/Callbacks");
  if (callbacks == nullptr) return false;
  java.log = env->GetMethodID(callbacks, "log", "(I[B)V");
  if (java.log == nullptr) return false;
  java.proceeds = env->GetMethodID(callbacks, "proceeds", "(JJ)Z");
  if (java.proceeds == nullptr) return false;
  java.read_external = env->GetMethodID(callbacks, "readExternal", "([B)Ljava/nio/ByteBuffer;");
  return java.read_external != nullptr;
}

void ThrowToJava(JNIEnv* env) noexcept {
  if (env->ExceptionCheck() == JNI_TRUE) return;
  try {
    throw;
  } catch (const Error& error) {
    ThrowOnnxclException(env, error.status(), error.what());
  } catch (const std::bad_alloc&) {
    ThrowOnnxclException(env, ONNXCL_LIMIT_EXCEEDED, "out of host memory");
  } catch (...) {
    ThrowOnnxclException(env, ONNXCL_INTERNAL_ERROR, "unknown exception");
  }
}

std::string ToString(JNIEnv* env, jbyteArray utf8) {
  const jsize length = env->GetArrayLength(utf8);
  std::string text(length, '\0');
  env->GetByteArrayRegion(utf8, 0, length, reinterpret_cast<jbyte*>(text.data()));
  if (text.find('\0') != std::string::npos) {
    throw Error(ONNXCL_INVALID_ARGUMENT, "a path or an option holds a zero character");
  }
  return text;
}

jbyteArray ToUtf8(JNIEnv* env, std::string_view text) {
  const auto length = static_cast<jsize>(text.size());
  jbyteArray utf8 = env->NewByteArray(length);
  CheckJava(env);
  env->SetByteArrayRegion(utf8, 0, length, reinterpret_cast<const jbyte*>(text.data()));
  return utf8;
}

// A thread has few local references, so these two drop each in turn.
std::vector<std::string> ToStrings(JNIEnv* env, jobjectArray texts) {
  std::vector<std::string> strings;
  for (jsize i = 0; i < env->GetArrayLength(texts); ++i) {
    jobject text = env->GetObjectArrayElement(texts, i);
    strings.push_back(ToString(env, static_cast<jbyteArray>(text)));
    env->DeleteLocalRef(text);
  }
  return strings;
}

jobjectArray ToTexts(JNIEnv* env, const std::vector<std::string>& strings) {
  const auto count = static_cast<jsize>(strings.size());
  jobjectArray texts = env->NewObjectArray(count, env->FindClass("[B"), nullptr);
  CheckJava(env);
  for (jsize i = 0; i < count; ++i) {
    jbyteArray text = ToUtf8(env, strings[i]);
    env->SetObjectArrayElement(texts, i, text);
    env->DeleteLocalRef(text);
  }
  return texts;
}

Shape ToShape(JNIEnv* env, jlongArray shape) {
  const jsize rank = env->GetArrayLength(shape);
  std::vector<jlong> sizes(rank);
  env->GetLongArrayRegion(shape, 0, rank, sizes.data());
  return {sizes.begin(), sizes.end()};
}

jlongArray ToLongs(JNIEnv* env, const Shape& values) {
  const std::vector<jlong> longs(values.begin(), values.end());
  const auto length = static_cast<jsize>(longs.size());
  jlongArray array = env->NewLongArray(length);
  CheckJava(env);
  env->SetLongArrayRegion(array, 0, length, longs.data());
  return array;
}

DirectBuffer::DirectBuffer(JNIEnv* env, jobject buffer)
    : data(env->GetDirectBufferAddress(buffer)) {
  const jlong capacity = env->GetDirectBufferCapacity(buffer);
  if (capacity < 0) throw Error(ONNXCL_INVALID_ARGUMENT, "the buffer is not direct");
  size = static_cast<size_t>(capacity);
}

Callbacks::~Callbacks() {
  const ThreadScope scope;
  if (scope.env() != nullptr) scope.env()->DeleteGlobalRef(object_);
}

void Callbacks::Log(void* self, int32_t level, const char* message) noexcept {
  CallBack([&](JNIEnv* env) {
    env->CallVoidMethod(static_cast<Callbacks*>(self)->object_, TheJava().log, level,
                        ToUtf8(env, message));
  });
}

bool Callbacks::Proceeds(int64_t done, int64_t total) const noexcept {
  bool proceeds = false;
  const bool answered = CallBack([&](JNIEnv* env) {
    proceeds = env->CallBooleanMethod(object_, TheJava().proceeds, static_cast<jlong>(done),
                                      static_cast<jlong>(total)) == JNI_TRUE;
  });
  return answered && proceeds;
}

onnxcl_status Callbacks::ReadExternal(void* self, const char* location,
                                      onnxcl_external_data* result) noexcept {
  const bool supplied = CallBack([&](JNIEnv* env) {
    jobject contents = env->CallObjectMethod(static_cast<Callbacks*>(self)->object_,
                                             TheJava().read_external, ToUtf8(env, location));
    CheckJava(env);
    const DirectBuffer buffer(env, contents);
    result->data = buffer.data;
    result->size = static_cast<int64_t>(buffer.size);
    result->release = NoRelease;
  });
  return supplied ? ONNXCL_OK : ONNXCL_INVALID_MODEL;
}

}  // namespace onnxcl::jni
