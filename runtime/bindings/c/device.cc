#include "runtime/bindings/c/handles.h"
#include "runtime/bindings/c/status.h"

namespace onnxcl::c_api {
namespace {

int32_t ToType(ocl::DeviceType type) {
  if (type == ocl::DeviceType::kGpu) return ONNXCL_DEVICE_GPU;
  return type == ocl::DeviceType::kCpu ? ONNXCL_DEVICE_CPU : ONNXCL_DEVICE_OTHER;
}

// The result points into `info`.
onnxcl_device_info Describe(const ocl::DeviceInfo& info) {
  return {.index = info.index,
          .type = ToType(info.type),
          .name = info.name.c_str(),
          .vendor = info.vendor.c_str(),
          .platform = info.platform.c_str(),
          .driver_version = info.driver_version.c_str(),
          .extensions = info.extensions.c_str(),
          .compute_units = info.compute_units,
          .global_memory_bytes = info.global_memory_bytes};
}

}  // namespace

std::shared_ptr<ocl::Device> OpenDevice(const onnxcl_options& options) {
  return options.device != nullptr ? options.device : ocl::Device::Open(options.device_options);
}

}  // namespace onnxcl::c_api

using onnxcl::c_api::Create;
using onnxcl::c_api::Describe;
using onnxcl::c_api::OpenDevice;

struct onnxcl_device_list {
  onnxcl_device_list() : devices(onnxcl::ocl::ListDevices()) {
    for (const onnxcl::ocl::DeviceInfo& device : devices) infos.push_back(Describe(device));
  }

  std::vector<onnxcl::ocl::DeviceInfo> devices;
  std::vector<onnxcl_device_info> infos;
};

onnxcl_device::onnxcl_device(std::shared_ptr<onnxcl::ocl::Device> opened)
    : device(std::move(opened)), info(Describe(device->info())) {}

onnxcl_status onnxcl_device_list_create(onnxcl_device_list** list) {
  return Create(list, [] { return new onnxcl_device_list; });
}

void onnxcl_device_list_release(onnxcl_device_list* list) { delete list; }

size_t onnxcl_device_list_count(const onnxcl_device_list* list) {
  return list != nullptr ? list->infos.size() : 0;
}

const onnxcl_device_info* onnxcl_device_list_get(const onnxcl_device_list* list, size_t index) {
  return index < onnxcl_device_list_count(list) ? &list->infos[index] : nullptr;
}

onnxcl_status onnxcl_device_open(const onnxcl_options* options, onnxcl_device** device) {
  return Create(device, [&] {
    return new onnxcl_device(OpenDevice(options != nullptr ? *options : onnxcl_options()));
  });
}

void onnxcl_device_release(onnxcl_device* device) { delete device; }

const onnxcl_device_info* onnxcl_device_get_info(const onnxcl_device* device) {
  return device != nullptr ? &device->info : nullptr;
}

void* onnxcl_device_cl_context(const onnxcl_device* device) {
  return device != nullptr ? device->device->context_handle() : nullptr;
}

void* onnxcl_device_cl_device_id(const onnxcl_device* device) {
  return device != nullptr ? device->device->device_handle() : nullptr;
}
