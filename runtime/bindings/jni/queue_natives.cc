// Queues and camera frames.

#include <dlfcn.h>

#include <initializer_list>

#include "runtime/bindings/jni/natives.h"

namespace onnxcl::jni {
namespace {

Queue& QueueOf(jlong queue) { return FromHandle<QueueHandle>(queue).queue; }

void ReadInts(JNIEnv* env, jintArray numbers, std::initializer_list<int32_t*> fields) {
  jsize index = 0;
  for (int32_t* field : fields) env->GetIntArrayRegion(numbers, index++, 1, field);
}

// The numbers are in the order of Frame.numbers and Conversion.numbers.
Frame ToFrame(JNIEnv* env, jintArray numbers) {
  Frame frame;
  auto& [y, u, v] = frame.planes;
  ReadInts(env, numbers,
           {&frame.format, &frame.color_space, &frame.width, &frame.height, &frame.rotation,
            &frame.mirror, &y.row_stride, &u.row_stride, &u.pixel_stride});
  v = u;
  return frame;
}

Conversion ToConversion(JNIEnv* env, jintArray numbers) {
  Conversion to(0, 0);
  ReadInts(env, numbers,
           {&to.width, &to.height, &to.dtype, &to.channels_last, &to.colors, &to.fit, &to.antialias,
            &to.region.left, &to.region.top, &to.region.width, &to.region.height});
  return to;
}

void* NativeBufferOf(JNIEnv* env, jobject hardware_buffer) {
  static void* const android = dlopen("libandroid.so", RTLD_NOW | RTLD_LOCAL);
  void* find = android != nullptr ? dlsym(android, "AHardwareBuffer_fromHardwareBuffer") : nullptr;
  if (find == nullptr) throw Error(ONNXCL_UNSUPPORTED, "hardware buffers need Android 10 or later");
  void* buffer = reinterpret_cast<void* (*)(JNIEnv*, jobject)>(find)(env, hardware_buffer);
  if (buffer == nullptr) throw Error(ONNXCL_INVALID_ARGUMENT, "the hardware buffer is closed");
  return buffer;
}

jlong Convert(JNIEnv* env, jlong queue, jintArray frame_numbers, jlongArray planes,
              jobject hardware_buffer, jintArray conversion_numbers, jfloatArray levels) {
  Frame frame = ToFrame(env, frame_numbers);
  onnxcl_plane* plane = frame.planes;
  for (const jlong value : ToShape(env, planes)) plane++->tensor = FromHandle<Value>(value).get();
  if (hardware_buffer != nullptr) frame.hardware_buffer = NativeBufferOf(env, hardware_buffer);
  Conversion conversion = ToConversion(env, conversion_numbers);
  env->GetFloatArrayRegion(levels, 0, 3, conversion.mean);
  env->GetFloatArrayRegion(levels, 3, 3, conversion.std);
  env->GetFloatArrayRegion(levels, 6, 1, &conversion.padding);
  return ToHandle(QueueOf(queue).Convert(frame, conversion));
}

jlongArray Place(JNIEnv* env, jintArray frame, jintArray conversion) {
  const auto [from, to] = Placement(ToFrame(env, frame), ToConversion(env, conversion));
  return ToLongs(
      env, {from.left, from.top, from.width, from.height, to.left, to.top, to.width, to.height});
}

jlong CreateQueue(JNIEnv* /*env*/, jlong handle) {
  const auto& [callbacks, device] = FromHandle<DeviceHandle>(handle);
  return ToHandle(QueueHandle{callbacks, Queue(device)});
}

void EnqueueRead(JNIEnv* env, jlong queue, jlong value, jobject destination) {
  const DirectBuffer buffer(env, destination);
  QueueOf(queue).Read(FromHandle<Value>(value), buffer.data, buffer.size);
}

void Await(JNIEnv* /*env*/, jlong queue) { QueueOf(queue).Wait(); }

jlongArray QueueStatistics(JNIEnv* env, jlong queue) {
  const onnxcl_queue_statistics all = QueueOf(queue).statistics();
  return ToLongs(env, {all.waits, all.copies, all.copied_bytes, all.replays, all.imported_frames,
                       all.allocations, all.programs_built});
}

}  // namespace

Methods QueueMethods() {
  return {
      Method<CreateQueue>("createQueue", "(J)J"),
      Method<Release<QueueHandle>>("releaseQueue", "(J)V"),
      Method<Convert>("convert", "(J[I[JLjava/lang/Object;[I[F)J"),
      Method<Place>("place", "([I[I)[J"),
      Method<EnqueueRead>("enqueueRead", "(JJLjava/nio/ByteBuffer;)V"),
      Method<Await>("await", "(J)V"),
      Method<QueueStatistics>("queueStatistics", "(J)[J"),
  };
}

}  // namespace onnxcl::jni
