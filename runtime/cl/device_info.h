#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace onnxcl::ocl {

enum class DeviceType { kGpu, kCpu, kOther };

// What a device reports about itself.
struct DeviceInfo {
  int index = 0;  // Across all platforms.
  DeviceType type = DeviceType::kOther;
  std::string name;
  std::string vendor;
  std::string version;
  std::string driver_version;
  std::string platform;
  std::string platform_version;
  std::string extensions;
  int compute_units = 1;
  int clock_mhz = 0;
  int64_t max_work_group_size = 1;
  std::array<int64_t, 3> max_work_item_sizes = {1, 1, 1};
  int64_t local_memory_bytes = 0;
  int64_t global_memory_bytes = 0;
  int64_t max_allocation_bytes = 0;
  int64_t max_parameter_bytes = 1024;
  int native_float_width = 1;
  bool unified_memory = false;
  // An embedded profile may lack 64-bit integers.
  bool long_integers = true;
  bool doubles = false;
  bool correctly_rounded_divide = false;
  bool images = false;
  int64_t max_image_width = 0;
  int64_t max_image_height = 0;
  // In pixels; 0 if an image cannot be made from a buffer.
  int64_t image_pitch_alignment = 0;
  // The longest image1d_buffer_t.
  int64_t max_image_texels = 0;
  // In bytes: where a sub-buffer may start, also one that an image lies over.
  int64_t sub_buffer_alignment = 128;
  // NVIDIA's compute capability as major * 10 + minor, else 0.
  int nvidia_capability = 0;
  // OpenCL promises this, but a simulator may not keep it.
  bool thread_safe = true;

  bool HasExtension(std::string_view extension) const;
};

}  // namespace onnxcl::ocl
