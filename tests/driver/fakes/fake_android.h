#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime/frames/android_buffers.h"

namespace onnxcl::shim {

// What the fake libandroid.so and the shim take an AHardwareBuffer to be: NV21 with padded rows,
// and a gap before the chroma.
struct HardwareBuffer {
  static constexpr uint32_t kGap = 4096;

  HardwareBuffer(uint32_t width, uint32_t height)
      : description{width, height, 1, frames::android::kYuv420, 0, width + 16},
        bytes(description.stride * height * 3 / 2 + kGap) {}

  size_t chroma() const { return description.stride * description.height + kGap; }

  frames::android::Description description;
  std::vector<uint8_t> bytes;
  int references = 1;
  int locks = 0;
};

}  // namespace onnxcl::shim
