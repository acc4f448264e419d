#pragma once

#include <jni.h>

#include <memory>
#include <utility>
#include <vector>

#include "runtime/bindings/jni/java_objects.h"

// What the methods of org.onnxcl.Native share. Its callers make sure that handles are open and that
// nothing is null.
namespace onnxcl::jni {

// The callbacks come first in each, so that they outlive whatever may call them. A value's handle
// is a Value.
using KeptCallbacks = std::vector<std::shared_ptr<Callbacks>>;

struct DeviceHandle {
  KeptCallbacks callbacks;
  Device device;
};

struct ModelHandle {
  KeptCallbacks callbacks;
  Model model;
};

struct QueueHandle {
  KeptCallbacks callbacks;
  Queue queue;
};

struct StateHandle {
  KeptCallbacks callbacks;
  State state;
};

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

using Methods = std::vector<JNINativeMethod>;
Methods ModelMethods();
Methods SessionMethods();
Methods QueueMethods();

}  // namespace onnxcl::jni
