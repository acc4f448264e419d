#include "runtime/bindings/jni/natives.h"

extern "C" JNIEXPORT jint JNI_OnLoad(JavaVM* vm, void* /*reserved*/) {
  namespace jni = onnxcl::jni;
  JNIEnv* env = nullptr;
  if (vm->GetEnv(reinterpret_cast<void**>(&env), JNI_VERSION_1_6) != JNI_OK) return JNI_ERR;
  // An app that uses only the C API may load the library from Java without our classes.
  jclass natives = env->FindClass("org/onnxcl/Native");
  if (natives == nullptr) {
    env->ExceptionClear();
    return JNI_VERSION_1_6;
  }
  if (!jni::Initialize(vm, env)) return JNI_ERR;
  for (const jni::Methods& methods :
       {jni::ModelMethods(), jni::SessionMethods(), jni::QueueMethods()}) {
    const auto count = static_cast<jint>(methods.size());
    if (env->RegisterNatives(natives, methods.data(), count) != JNI_OK) return JNI_ERR;
  }
  return JNI_VERSION_1_6;
}
