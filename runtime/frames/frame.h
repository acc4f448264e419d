#pragma once

#include <array>
#include <cstdint>

#include "runtime/base/tensor.h"

// Camera frames, and how they become a model's input. The enumerators are in the C API's order.
namespace onnxcl::frames {

enum class PixelFormat { kRgba, kNv12, kNv21, kYuv420 };
enum class ColorSpace { kBt601, kBt601Full, kBt709, kBt709Full };
enum class Fit { kStretch, kCrop, kLetterbox };
enum class Colors { kRgb, kBgr, kGray };

struct Plane {
  // On the host or the device. Empty: the plane before has it too.
  Tensor memory;
  // If 0 in a plane without memory, it follows the rows of the plane before.
  int64_t offset = 0;
  // In bytes. 0 leaves no gaps, except that chroma in the luma's memory follows its stride.
  int64_t row_stride = 0;
  int64_t pixel_stride = 0;
};

struct Frame {
  PixelFormat format = PixelFormat::kRgba;
  ColorSpace color_space = ColorSpace::kBt601;
  int width = 0;
  int height = 0;
  std::array<Plane, 3> planes;
  // An AHardwareBuffer, instead of `format` and `planes`.
  void* hardware_buffer = nullptr;
  // Clockwise degrees that make it upright. The mirror comes after.
  int rotation = 0;
  bool mirror = false;
};

struct Rectangle {
  int left = 0;
  int top = 0;
  int width = 0;
  int height = 0;
};

struct Conversion {
  int width = 0;
  int height = 0;
  DType dtype = DType::kFloat32;
  bool channels_last = false;
  Colors colors = Colors::kRgb;
  // Of the upright frame. Empty: all of it.
  Rectangle region;
  Fit fit = Fit::kStretch;
  // Averages several samples for each pixel where the frame shrinks.
  bool antialias = false;
  // Levels are from 0 to 255. By channel of the result: (level - mean) / std.
  std::array<float, 3> mean = {0, 0, 0};
  std::array<float, 3> std = {1, 1, 1};
  // The level of a letterbox's bars.
  float padding = 0;
};

// `source`, in the upright frame, fills `target`, in the tensor.
struct Placement {
  Rectangle source;
  Rectangle target;
};

// Throws kInvalidInput on sizes or a region that make no sense.
Placement Place(const Frame& frame, const Conversion& conversion);

// One of R, G and B, or of Y, U and V.
struct Channel {
  Tensor memory;
  // The bytes from its first sample to its last.
  int64_t begin = 0;
  int64_t end = 0;
  int64_t row_stride = 0;
  int64_t pixel_stride = 0;
  // 1 if a sample serves 2 x 2 pixels.
  int shift = 0;
};
using Channels = std::array<Channel, 3>;

// Throws kInvalidInput unless every sample lies in its plane's memory.
Channels ChannelsOf(const Frame& frame);

}  // namespace onnxcl::frames
