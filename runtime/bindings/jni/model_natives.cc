// Devices and models.

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <string>
#include <system_error>
#include <vector>

#include "runtime/bindings/jni/natives.h"

namespace onnxcl::jni {
namespace {

// `settings` alternates keys and values.
Options ToOptions(JNIEnv* env, jobjectArray settings, Callbacks& callbacks) {
  const std::vector<std::string> texts = ToStrings(env, settings);
  Options options;
  for (size_t i = 0; i + 1 < texts.size(); i += 2) options.Set(texts[i], texts[i + 1]);
  options.SetLog(Callbacks::Log, &callbacks);
  return options;
}

// A `device` of 0 opens one.
template <typename Load>
jlong LoadModel(JNIEnv* env, jobjectArray settings, jlong device, jobject java_callbacks,
                bool reads_external, Load load) {
  KeptCallbacks callbacks =
      device != 0 ? FromHandle<DeviceHandle>(device).callbacks : KeptCallbacks();
  Callbacks& own = *callbacks.emplace_back(std::make_shared<Callbacks>(env, java_callbacks));
  Options options = ToOptions(env, settings, own);
  if (device != 0) options.SetDevice(FromHandle<DeviceHandle>(device).device.get());
  if (reads_external) options.SetExternalData(Callbacks::ReadExternal, &own);
  return ToHandle(ModelHandle{callbacks, load(options)});
}

jbyteArray Version(JNIEnv* env) { return ToUtf8(env, onnxcl_version()); }

jlong LoadFile(JNIEnv* env, jbyteArray path, jobjectArray settings, jlong device, jobject callbacks,
               jboolean reads_external) {
  return LoadModel(env, settings, device, callbacks, reads_external, [&](const Options& options) {
    return Model::FromFile(ToString(env, path), options);
  });
}

jlong LoadDescriptor(JNIEnv* env, jint fd, jlong offset, jlong size, jobjectArray settings,
                     jlong device, jobject callbacks, jboolean reads_external) {
  return LoadModel(env, settings, device, callbacks, reads_external, [&](const Options& options) {
    return Model::FromDescriptor(fd, offset, size, options);
  });
}

jlong LoadBuffer(JNIEnv* env, jobject bytes, jobjectArray settings, jlong device, jobject callbacks,
                 jboolean reads_external) {
  return LoadModel(env, settings, device, callbacks, reads_external, [&](const Options& options) {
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

// As DeviceInfo.java reads them.
void Describe(const onnxcl_device_info& info, std::vector<std::string>& texts) {
  texts.insert(texts.end(),
               {info.name, info.vendor, info.platform, info.driver_version, info.extensions});
  for (const int64_t number :
       Shape{info.index, info.type, info.compute_units, info.global_memory_bytes}) {
    texts.push_back(std::to_string(number));
  }
}

jobjectArray ListDevices(JNIEnv* env) {
  const std::unique_ptr<onnxcl_device_list, void (*)(onnxcl_device_list*)> list(
      detail::Make<onnxcl_device_list>(onnxcl_device_list_create), onnxcl_device_list_release);
  std::vector<std::string> texts;
  for (size_t i = 0; i < onnxcl_device_list_count(list.get()); ++i) {
    Describe(*onnxcl_device_list_get(list.get(), i), texts);
  }
  return ToTexts(env, texts);
}

jlong OpenDevice(JNIEnv* env, jobjectArray settings, jobject java_callbacks) {
  const auto callbacks = std::make_shared<Callbacks>(env, java_callbacks);
  return ToHandle(DeviceHandle{{callbacks}, Device(ToOptions(env, settings, *callbacks))});
}

jlong ModelDevice(JNIEnv* /*env*/, jlong handle) {
  const auto& [callbacks, model] = FromHandle<ModelHandle>(handle);
  return ToHandle(DeviceHandle{callbacks, model.device()});
}

jobjectArray DeviceTexts(JNIEnv* env, jlong device) {
  std::vector<std::string> texts;
  Describe(FromHandle<DeviceHandle>(device).device.info(), texts);
  return ToTexts(env, texts);
}

void WriteReport(JNIEnv* env, jlong device, jbyteArray path, jbyteArray filter,
                 jobject java_callbacks) {
  const Callbacks callbacks(env, java_callbacks);
  FromHandle<DeviceHandle>(device).device.WriteReport(
      ToString(env, path), ToString(env, filter),
      [&](int64_t done, int64_t total) { return callbacks.Proceeds(done, total); });
}

// The standard texts, then the key and the value of each property.
jobjectArray MetadataTexts(JNIEnv* env, jlong handle) {
  const Model& model = FromHandle<ModelHandle>(handle).model;
  const onnxcl_metadata& own = model.metadata();
  std::vector<std::string> texts = {own.producer_name, own.producer_version, own.domain,
                                    own.description,   own.graph_name,       own.graph_description};
  for (const auto& [key, value] : model.properties()) texts.insert(texts.end(), {key, value});
  return ToTexts(env, texts);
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

}  // namespace

Methods ModelMethods() {
  return {
      Method<Version>("version", "()[B"),
      Method<ListDevices>("listDevices", "()[[B"),
      Method<OpenDevice>("openDevice", "([[BLorg/onnxcl/Callbacks;)J"),
      Method<Release<DeviceHandle>>("releaseDevice", "(J)V"),
      Method<DeviceTexts>("deviceTexts", "(J)[[B"),
      Method<WriteReport>("writeReport", "(J[B[BLorg/onnxcl/Callbacks;)V"),
      Method<LoadFile>("loadFile", "([B[[BJLorg/onnxcl/Callbacks;Z)J"),
      Method<LoadDescriptor>("loadDescriptor", "(IJJ[[BJLorg/onnxcl/Callbacks;Z)J"),
      Method<LoadBuffer>("loadBuffer", "(Ljava/nio/ByteBuffer;[[BJLorg/onnxcl/Callbacks;Z)J"),
      Method<OpenFile>("openFile", "([B)I"),
      Method<CloseFile>("closeFile", "(I)V"),
      Method<Release<ModelHandle>>("releaseModel", "(J)V"),
      Method<ModelDevice>("modelDevice", "(J)J"),
      Method<MetadataTexts>("metadataTexts", "(J)[[B"),
      Method<ModelVersion>("modelVersion", "(J)J"),
      Method<ValueCount>("valueCount", "(JZ)I"),
      Method<ValueName>("valueName", "(JZI)[B"),
      Method<ValueType>("valueType", "(JZI)I"),
      Method<ValueShape>("valueShape", "(JZI)[J"),
  };
}

}  // namespace onnxcl::jni
