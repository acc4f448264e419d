#pragma once

#include <jni.h>

#include <string>
#include <string_view>
#include <vector>

#include "onnxcl/onnxcl.hpp"

// What the native methods need from the Java side. Text crosses as UTF-8 byte arrays, because
// JNI's own strings are in a modified encoding.
namespace onnxcl::jni {

// Thrown to unwind when a Java exception is already pending.
struct JavaExceptionPending {};

// Looks up what the rest needs. Returns false with an exception pending if anything is missing.
bool Initialize(JavaVM* vm, JNIEnv* env);
// Call in a catch block: makes the C++ exception a pending OnnxclException.
void ThrowToJava(JNIEnv* env) noexcept;

std::string ToString(JNIEnv* env, jbyteArray utf8);
jbyteArray ToUtf8(JNIEnv* env, std::string_view text);
std::vector<std::string> ToStrings(JNIEnv* env, jobjectArray texts);
jobjectArray ToTexts(JNIEnv* env, const std::vector<std::string>& strings);
Shape ToShape(JNIEnv* env, jlongArray shape);
jlongArray ToLongs(JNIEnv* env, const Shape& values);

struct DirectBuffer {
  DirectBuffer(JNIEnv* env, jobject buffer);

  void* data;
  size_t size;
};

// A reference to an org.onnxcl.Callbacks, which the two functions take as their user data.
class Callbacks {
 public:
  Callbacks(JNIEnv* env, jobject callbacks) : object_(env->NewGlobalRef(callbacks)) {}
  ~Callbacks();
  Callbacks(const Callbacks&) = delete;
  Callbacks& operator=(const Callbacks&) = delete;

  static void Log(void* self, int32_t level, const char* message) noexcept;
  static onnxcl_status ReadExternal(void* self, const char* location,
                                    onnxcl_external_data* result) noexcept;
  // Reports progress. False if the call is to be cancelled.
  bool Proceeds(int64_t done, int64_t total) const noexcept;
  // For memory that the Java object keeps alive.
  static void NoRelease(void* /*unused*/) {}

 private:
  jobject object_;
};

}  // namespace onnxcl::jni
