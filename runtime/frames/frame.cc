#include "runtime/frames/frame.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "runtime/base/error.h"

namespace onnxcl::frames {
namespace {

// Keeps every index of a frame and of its tensor within 32 bits.
constexpr int kLongestSide = 16384;
constexpr int64_t kMostBytes = std::numeric_limits<int32_t>::max();

void CheckSize(const char* what, int width, int height) {
  if (std::min(width, height) >= 1 && std::max(width, height) <= kLongestSide) return;
  Fail(ErrorKind::kInvalidInput, what, " is ", width, "x", height, ", but each side must be 1 to ",
       kLongestSide);
}

// Shrinks one side of `outer` about its centre, to the proportions of `shape`.
Rectangle Inscribed(Rectangle outer, const Rectangle& shape) {
  const auto shrink = [](int& start, int& side, int other, int numerator, int denominator) {
    const int wanted = std::clamp((other * numerator + denominator / 2) / denominator, 1, side);
    start += (side - wanted) / 2;
    side = wanted;
  };
  if (outer.width * shape.height > outer.height * shape.width) {
    shrink(outer.left, outer.width, outer.height, shape.width, shape.height);
  } else {
    shrink(outer.top, outer.height, outer.width, shape.height, shape.width);
  }
  return outer;
}

// The plane with its defaults filled in. `before` is null for the first.
Plane Completed(const Frame& frame, int index, const Plane* before) {
  Plane plane = frame.planes[index];
  for (const int64_t number : {plane.offset, plane.row_stride, plane.pixel_stride}) {
    if (number >= 0 && number <= kMostBytes) continue;
    Fail(ErrorKind::kInvalidInput, "plane ", index, " has an offset or stride of ", number);
  }
  const bool is_planar = frame.format == PixelFormat::kYuv420;
  const int least_stride = frame.format == PixelFormat::kRgba ? 4 : index > 0 && !is_planar ? 2 : 1;
  if (plane.pixel_stride == 0) plane.pixel_stride = least_stride;
  const int64_t columns = index == 0 ? frame.width : (frame.width + 1) / 2;
  const int64_t dense = columns * plane.pixel_stride;
  if (plane.memory.size() == 0 && before != nullptr) {
    plane.memory = before->memory;
    const int64_t rows_before = index == 1 ? frame.height : (frame.height + 1) / 2;
    if (plane.offset == 0) plane.offset = before->offset + rows_before * before->row_stride;
    const bool halves = index == 1 && plane.pixel_stride == 1;
    const int64_t inherited = halves ? (before->row_stride + 1) / 2 : before->row_stride;
    if (plane.row_stride == 0) plane.row_stride = std::max(inherited, dense);
  }
  if (plane.row_stride == 0) plane.row_stride = dense;
  if (plane.pixel_stride < least_stride ||
      plane.row_stride < dense - plane.pixel_stride + least_stride) {
    Fail(ErrorKind::kInvalidInput, "plane ", index, " has rows of ", columns, " pixels, which ",
         "overlap with a pixel stride of ", plane.pixel_stride, " and a row stride of ",
         plane.row_stride);
  }
  return plane;
}

Channel ChannelIn(const Frame& frame, const Plane& plane, int index, int byte) {
  const int shift = index > 0 ? 1 : 0;
  const int64_t begin = plane.offset + byte;
  const int64_t end = begin + ((frame.height - 1) >> shift) * plane.row_stride +
                      ((frame.width - 1) >> shift) * plane.pixel_stride + 1;
  const int64_t bytes = plane.memory.dtype() == DType::kString ? 0 : plane.memory.byte_size();
  if (end > std::min(bytes, kMostBytes)) {
    Fail(ErrorKind::kInvalidInput, "plane ", index, " needs ", end, " bytes, but has ",
         std::min(bytes, kMostBytes));
  }
  return {plane.memory, begin, end, plane.row_stride, plane.pixel_stride, shift};
}

}  // namespace

Placement Place(const Frame& frame, const Conversion& conversion) {
  CheckSize("the frame", frame.width, frame.height);
  CheckSize("the tensor's image", conversion.width, conversion.height);
  if (frame.rotation % 90 != 0) {
    Fail(ErrorKind::kInvalidInput, "a rotation of ", frame.rotation, " is no multiple of 90");
  }
  Rectangle upright = {0, 0, frame.width, frame.height};
  if (frame.rotation % 180 != 0) std::swap(upright.width, upright.height);
  Rectangle source = conversion.region;
  if (source.left == 0 && source.top == 0 && source.width == 0 && source.height == 0) {
    source = upright;
  }
  if (std::min(source.left, source.top) < 0 || std::min(source.width, source.height) < 1 ||
      source.width > upright.width - source.left || source.height > upright.height - source.top) {
    Fail(ErrorKind::kInvalidInput, "the region of ", source.width, "x", source.height, " at (",
         source.left, ", ", source.top, ") is not within the upright frame of ", upright.width, "x",
         upright.height);
  }
  const Rectangle target = {0, 0, conversion.width, conversion.height};
  return {conversion.fit == Fit::kCrop ? Inscribed(source, target) : source,
          conversion.fit == Fit::kLetterbox ? Inscribed(target, source) : target};
}

Channels ChannelsOf(const Frame& frame) {
  CheckSize("the frame", frame.width, frame.height);
  const Plane first = Completed(frame, 0, nullptr);
  const Channel leading = ChannelIn(frame, first, 0, 0);
  if (frame.format == PixelFormat::kRgba) {
    return {leading, ChannelIn(frame, first, 0, 1), ChannelIn(frame, first, 0, 2)};
  }
  const Plane second = Completed(frame, 1, &first);
  if (frame.format == PixelFormat::kYuv420) {
    return {leading, ChannelIn(frame, second, 1, 0),
            ChannelIn(frame, Completed(frame, 2, &second), 2, 0)};
  }
  const int u_byte = frame.format == PixelFormat::kNv21 ? 1 : 0;
  return {leading, ChannelIn(frame, second, 1, u_byte), ChannelIn(frame, second, 1, 1 - u_byte)};
}

}  // namespace onnxcl::frames
