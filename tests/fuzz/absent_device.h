#pragma once

#include "runtime/cl/device_info.h"

namespace onnxcl::fuzz {

// A CPU device that allows every kernel, for planning without a driver.
inline ocl::DeviceInfo AbsentDevice() {
  return {.type = ocl::DeviceType::kCpu,
          .name = "absent",
          .compute_units = 8,
          .max_work_group_size = 1024,
          .max_work_item_sizes = {1024, 1024, 1024},
          .local_memory_bytes = 256 << 10,
          .global_memory_bytes = int64_t{8} << 30,
          .max_allocation_bytes = int64_t{2} << 30,
          .doubles = true};
}

}  // namespace onnxcl::fuzz
