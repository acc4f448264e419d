#include "runtime/cl/discovery.h"

#include <algorithm>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "runtime/base/error.h"
#include "runtime/cl/clhpp.h"

namespace onnxcl::ocl {
namespace {

// Drivers pad their strings with spaces and NULs.
std::string Trim(const std::string& text) {
  return std::string(absl::StripAsciiWhitespace(text.substr(0, text.find('\0'))));
}

int64_t ToSigned(uint64_t value) {
  return static_cast<int64_t>(std::min<uint64_t>(value, std::numeric_limits<int64_t>::max()));
}

// For queries that a device may not know; those give 0.
template <typename T>
T OptionalInfo(const cl::Device& device, cl_device_info name) {
  T value = 0;
  const cl_int status = Driver().GetDeviceInfo(device(), name, sizeof(value), &value, nullptr);
  return status == CL_SUCCESS ? value : 0;
}

DeviceType TypeOf(const cl::Device& device) {
  const cl_device_type type = device.getInfo<CL_DEVICE_TYPE>();
  if ((type & CL_DEVICE_TYPE_GPU) != 0) return DeviceType::kGpu;
  return (type & CL_DEVICE_TYPE_CPU) != 0 ? DeviceType::kCpu : DeviceType::kOther;
}

void ReadLimits(const cl::Device& device, DeviceInfo& info) {
  info.compute_units = static_cast<int>(device.getInfo<CL_DEVICE_MAX_COMPUTE_UNITS>());
  info.clock_mhz = static_cast<int>(device.getInfo<CL_DEVICE_MAX_CLOCK_FREQUENCY>());
  info.max_work_group_size = ToSigned(device.getInfo<CL_DEVICE_MAX_WORK_GROUP_SIZE>());
  const std::vector<size_t> sizes = device.getInfo<CL_DEVICE_MAX_WORK_ITEM_SIZES>();
  for (size_t axis = 0; axis < std::min(sizes.size(), info.max_work_item_sizes.size()); ++axis) {
    info.max_work_item_sizes[axis] = ToSigned(sizes[axis]);
  }
  info.local_memory_bytes = ToSigned(device.getInfo<CL_DEVICE_LOCAL_MEM_SIZE>());
  info.global_memory_bytes = ToSigned(device.getInfo<CL_DEVICE_GLOBAL_MEM_SIZE>());
  info.max_allocation_bytes = ToSigned(std::min<uint64_t>(
      device.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>(), std::numeric_limits<ptrdiff_t>::max()));
  info.sub_buffer_alignment = device.getInfo<CL_DEVICE_MEM_BASE_ADDR_ALIGN>() / 8;
  info.max_parameter_bytes = ToSigned(device.getInfo<CL_DEVICE_MAX_PARAMETER_SIZE>());
}

void ReadFeatures(const cl::Device& device, DeviceInfo& info) {
  info.native_float_width = static_cast<int>(device.getInfo<CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT>());
  info.unified_memory = OptionalInfo<cl_bool>(device, CL_DEVICE_HOST_UNIFIED_MEMORY) != 0;
  info.long_integers = Trim(device.getInfo<CL_DEVICE_PROFILE>()) != "EMBEDDED_PROFILE" ||
                       info.HasExtension("cles_khr_int64");
  info.doubles = info.HasExtension("cl_khr_fp64");
  info.correctly_rounded_divide =
      (device.getInfo<CL_DEVICE_SINGLE_FP_CONFIG>() & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
  info.images = device.getInfo<CL_DEVICE_IMAGE_SUPPORT>() != 0;
  if (info.images) {
    info.max_image_width = ToSigned(device.getInfo<CL_DEVICE_IMAGE2D_MAX_WIDTH>());
    info.max_image_height = ToSigned(device.getInfo<CL_DEVICE_IMAGE2D_MAX_HEIGHT>());
    info.max_image_texels = ToSigned(OptionalInfo<size_t>(device, CL_DEVICE_IMAGE_MAX_BUFFER_SIZE));
    // OpenCL 2 has images over buffers without the extension.
    if (info.HasExtension("cl_khr_image2d_from_buffer") ||
        absl::StartsWith(info.version, "OpenCL 2.")) {
      info.image_pitch_alignment =
          OptionalInfo<cl_uint>(device, CL_DEVICE_IMAGE_PITCH_ALIGNMENT_KHR);
      const int64_t texels =
          OptionalInfo<cl_uint>(device, CL_DEVICE_IMAGE_BASE_ADDRESS_ALIGNMENT_KHR);
      info.sub_buffer_alignment =
          std::max<int64_t>(info.sub_buffer_alignment, texels * sizeof(cl_float4));
    }
  }
  if (info.HasExtension("cl_nv_device_attribute_query")) {
    info.nvidia_capability =
        static_cast<int>(OptionalInfo<cl_uint>(device, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV) * 10 +
                         OptionalInfo<cl_uint>(device, CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV));
  }
}

FoundDevice Describe(const cl::Device& device) {
  const cl::Platform platform(device.getInfo<CL_DEVICE_PLATFORM>());
  DeviceInfo info;
  info.type = TypeOf(device);
  info.name = Trim(device.getInfo<CL_DEVICE_NAME>());
  info.vendor = Trim(device.getInfo<CL_DEVICE_VENDOR>());
  info.version = Trim(device.getInfo<CL_DEVICE_VERSION>());
  info.driver_version = Trim(device.getInfo<CL_DRIVER_VERSION>());
  info.platform = Trim(platform.getInfo<CL_PLATFORM_NAME>());
  info.thread_safe = info.platform != "Oclgrind";
  info.platform_version = Trim(platform.getInfo<CL_PLATFORM_VERSION>());
  info.extensions = Trim(device.getInfo<CL_DEVICE_EXTENSIONS>());
  ReadLimits(device, info);
  ReadFeatures(device, info);
  return {std::move(info), platform(), device()};
}

std::string Explain(const cl::Error& error) {
  return absl::StrCat(error.what(), " failed: ", DescribeStatus(error.err()));
}

}  // namespace

std::vector<FoundDevice> FindDevices() {
  std::vector<cl::Platform> platforms;
  try {
    cl::Platform::get(&platforms);
  } catch (const cl::Error& error) {
    Fail(ErrorKind::kNoDevice, "no OpenCL device: ", Explain(error));
  }

  std::vector<FoundDevice> found;
  std::string attempts;
  for (const cl::Platform& platform : platforms) {
    std::string name = "a platform";
    try {
      name = Trim(platform.getInfo<CL_PLATFORM_NAME>());
      std::vector<cl::Device> devices;
      platform.getDevices(CL_DEVICE_TYPE_ALL, &devices);
      for (const cl::Device& device : devices) {
        found.push_back(Describe(device));
        found.back().info.index = static_cast<int>(found.size()) - 1;
      }
      absl::StrAppend(&attempts, "\n  ", name, ": has no devices");
    } catch (const cl::Error& error) {
      absl::StrAppend(&attempts, "\n  ", name, ": ", Explain(error));
    }
  }
  if (found.empty()) Fail(ErrorKind::kNoDevice, "no OpenCL device. Tried:", attempts);
  return found;
}

FoundDevice FindDeviceInContext(cl_context context, cl_device_id id) {
  try {
    const cl::Context wrapped(context, /*retainObject=*/true);
    for (const cl::Device& device : wrapped.getInfo<CL_CONTEXT_DEVICES>()) {
      if (id == nullptr || device() == id) return Describe(device);
    }
  } catch (const cl::Error& error) {
    Fail(ErrorKind::kDevice, "the application's OpenCL context: ", Explain(error));
  }
  Fail(ErrorKind::kInvalidInput, "the OpenCL device does not belong to the given context");
}

}  // namespace onnxcl::ocl
