#include "runtime/api/open_device.h"
#include "runtime/bindings/c/handles.h"
#include "runtime/bindings/c/status.h"
#include "runtime/selftest/report.h"

namespace onnxcl::c_api {
namespace {

int32_t ToType(ocl::DeviceType type) {
  if (type == ocl::DeviceType::kGpu) return ONNXCL_DEVICE_GPU;
  return type == ocl::DeviceType::kCpu ? ONNXCL_DEVICE_CPU : ONNXCL_DEVICE_OTHER;
}

constexpr onnxcl_device_info kReferenceInfo = {.index = -1,
                                               .type = ONNXCL_DEVICE_REFERENCE,
                                               .name = kReferenceDevice,
                                               .vendor = "onnxcl",
                                               .platform = "host",
                                               .driver_version = "",
                                               .extensions = "",
                                               .compute_units = 1};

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
  return options.device ? *options.device
                        : OpenDeviceOrReference(options.device_options, options.falls_back);
}

ocl::DeviceStatistics StatisticsOf(const ocl::Device* device) {
  return device != nullptr ? device->statistics() : ocl::DeviceStatistics();
}

}  // namespace onnxcl::c_api

using onnxcl::c_api::Create;
using onnxcl::c_api::Describe;
using onnxcl::c_api::kReferenceInfo;
using onnxcl::c_api::NotNull;
using onnxcl::c_api::OpenDevice;

struct onnxcl_device_list {
  onnxcl_device_list() : devices(onnxcl::ocl::ListDevices()) {
    for (const onnxcl::ocl::DeviceInfo& device : devices) infos.push_back(Describe(device));
  }

  std::vector<onnxcl::ocl::DeviceInfo> devices;
  std::vector<onnxcl_device_info> infos;
};

onnxcl_device::onnxcl_device(std::shared_ptr<onnxcl::ocl::Device> opened)
    : device(std::move(opened)),
      info(device != nullptr ? Describe(device->info()) : kReferenceInfo) {}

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
  return device != nullptr && device->device != nullptr ? device->device->context_handle()
                                                        : nullptr;
}

void* onnxcl_device_cl_device_id(const onnxcl_device* device) {
  return device != nullptr && device->device != nullptr ? device->device->device_handle() : nullptr;
}

onnxcl_status onnxcl_device_write_report(const onnxcl_device* device, const char* path,
                                         const char* filter, onnxcl_progress_fn progress,
                                         void* user_data) {
  return onnxcl::c_api::Guard([&] {
    onnxcl::c_api::CheckArgument(NotNull(device, "device")->device != nullptr,
                                 "a report needs an OpenCL device");
    onnxcl::selftest::ReportOptions options = {.path = NotNull(path, "path"),
                                               .library_version = onnxcl_version()};
    if (filter != nullptr) options.self_test.filters = {filter};
    options.self_test.progress = [&](int64_t done, int64_t total) {
      onnxcl::c_api::ReportProgress(progress, user_data, done, total);
    };
    onnxcl::selftest::WriteReport(device->device, options);
  });
}
