#include "runtime/cl/import.h"

#include <array>
#include <cstdint>

#include "runtime/cl/extensions.h"

namespace onnxcl::ocl {
namespace {

constexpr char kArm[] = "cl_arm_import_memory_android_hardware_buffer";
constexpr char kQualcomm[] = "cl_qcom_android_ahardwarebuffer_host_ptr";

Owned<cl_mem> Import(const Device& device, void* hardware_buffer) {
  auto* context = static_cast<cl_context>(device.context_handle());
  if (device.info().HasExtension(kArm)) {
    const std::array<intptr_t, 3> properties = {extension::kImportType,
                                                extension::kImportHardwareBuffer, 0};
    return Create("clImportMemoryARM",
                  extension::Require<extension::ImportMemory>(device, "clImportMemoryARM"), context,
                  CL_MEM_READ_ONLY, properties.data(), hardware_buffer, SIZE_MAX);
  }
  extension::HardwareBufferPointer pointer = {.hardware_buffer = hardware_buffer};
  return Create("clCreateBuffer", Driver().CreateBuffer, context,
                CL_MEM_READ_ONLY | CL_MEM_USE_HOST_PTR | extension::kExtendedHostPointer, 0,
                &pointer);
}

}  // namespace

bool ImportsHardwareBuffers(const DeviceInfo& device) {
  return device.HasExtension(kArm) || device.HasExtension(kQualcomm);
}

std::shared_ptr<Buffer> ImportHardwareBuffer(const Device& device, void* hardware_buffer) {
  return std::static_pointer_cast<Buffer>(
      WrapBuffer(device, Import(device, hardware_buffer).get(), 0));
}

}  // namespace onnxcl::ocl
