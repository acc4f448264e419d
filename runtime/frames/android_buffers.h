#pragma once

#include <array>
#include <cstdint>

// The part of the NDK's <android/hardware_buffer.h> that is used. It is looked up at run time, as
// the library also runs on releases without it.
namespace onnxcl::frames::android {

inline constexpr char kLibrary[] = "libandroid.so";
inline constexpr uint32_t kRgba = 1;
inline constexpr uint32_t kRgbx = 2;
inline constexpr uint32_t kYuv420 = 0x23;
inline constexpr uint64_t kCpuReads = 3;
inline constexpr uint64_t kCpuWrites = 3 << 4;
inline constexpr uint64_t kGpuReads = 1 << 8;

struct Description {
  uint32_t width;
  uint32_t height;
  uint32_t layers;
  uint32_t format;
  uint64_t usage;
  uint32_t stride;
  uint32_t reserved;
  uint64_t more_reserved;
};

struct Planes {
  struct Plane {
    void* data;
    uint32_t pixel_stride;
    uint32_t row_stride;
  };

  uint32_t count;
  std::array<Plane, 4> planes;
};

// Each is AHardwareBuffer_NAME.
struct Functions {
  int (*allocate)(const Description*, void** buffer);
  void (*acquire)(void* buffer);
  void (*release)(void* buffer);
  void (*describe)(const void* buffer, Description*);
  int (*lock_planes)(void* buffer, uint64_t usage, int32_t fence, const void* region, Planes*);
  int (*unlock)(void* buffer, int32_t* fence);
};

}  // namespace onnxcl::frames::android
