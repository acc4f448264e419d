#include "runtime/frames/sampling.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "runtime/base/error.h"

namespace onnxcl::frames {
namespace {

using Color = std::array<float, 3>;
using Floats = Sampling::Floats;

constexpr int kMostSamples = 8;
constexpr float kWhite = 255;

bool IsFullRange(ColorSpace space) {
  return space == ColorSpace::kBt601Full || space == ColorSpace::kBt709Full;
}

// The rows that give R, G and B from (Y, U, V, 1).
std::array<Floats, 3> YuvToRgb(ColorSpace space) {
  const bool is_601 = space == ColorSpace::kBt601 || space == ColorSpace::kBt601Full;
  const float red = is_601 ? 0.299F : 0.2126F;
  const float blue = is_601 ? 0.114F : 0.0722F;
  const float green = 1 - red - blue;
  const float luma = IsFullRange(space) ? 1 : kWhite / 219;
  const float chroma = IsFullRange(space) ? 1 : kWhite / 224;
  const float black = IsFullRange(space) ? 0 : 16;
  const float from_u = 2 * (1 - blue) * chroma;
  const float from_v = 2 * (1 - red) * chroma;
  const auto row = [&](float u, float v) -> Floats {
    return {luma, u, v, -black * luma - 128 * (u + v)};
  };
  return {row(0, from_v), row(-from_u * blue / green, -from_v * red / green), row(from_u, 0)};
}

// The frame's pixel that is at (x, y) once the frame is upright.
std::pair<int, int> StoredPixel(const Frame& frame, int x, int y) {
  const int turns = (frame.rotation / 90 % 4 + 4) % 4;
  if (frame.mirror) x = (turns % 2 == 0 ? frame.width : frame.height) - 1 - x;
  if (turns == 0) return {x, y};
  if (turns == 1) return {y, frame.height - 1 - x};
  if (turns == 2) return {frame.width - 1 - x, frame.height - 1 - y};
  return {frame.width - 1 - y, x};
}

Color ColorAt(const Channels& channels, const Sampling& sampling, int u, int v) {
  const int x = sampling.source[0] + u * sampling.turn[0] + v * sampling.turn[2];
  const int y = sampling.source[1] + u * sampling.turn[1] + v * sampling.turn[3];
  Color stored;
  for (size_t i = 0; i < stored.size(); ++i) {
    const Channel& channel = channels[i];
    const int64_t at = channel.begin + (y >> channel.shift) * channel.row_stride +
                       (x >> channel.shift) * channel.pixel_stride;
    stored[i] = std::to_integer<uint8_t>(channel.memory.data()[at]);
  }
  stored[0] = std::max(stored[0], sampling.zoom[2]);
  Color color;
  for (size_t i = 0; i < color.size(); ++i) {
    const Floats& row = sampling.to_color[i];
    const float level = row[0] * stored[0] + row[1] * stored[1] + row[2] * stored[2] + row[3];
    color[i] = std::clamp(level, 0.0F, kWhite);
  }
  return color;
}

struct Tap {
  int position;
  float weight;
};

// Along one axis: the source's pixels that make up the target's pixel `position`.
std::vector<Tap> TapsOf(const Sampling& sampling, int axis, int position) {
  const int samples = sampling.walk[2 + axis];
  const int last = sampling.source[2 + axis] - 1;
  const float share = 1.0F / static_cast<float>(samples);
  std::vector<Tap> taps;
  for (int i = 0; i < samples; ++i) {
    const float within = static_cast<float>(position) + (static_cast<float>(i) + 0.5F) * share;
    const float at =
        std::clamp(within * sampling.zoom[axis] - 0.5F, 0.0F, static_cast<float>(last));
    const float fraction = at - std::floor(at);
    taps.push_back({static_cast<int>(at), (1 - fraction) * share});
    taps.push_back({std::min(static_cast<int>(at) + 1, last), fraction * share});
  }
  return taps;
}

Color Resampled(const Channels& channels, const Sampling& sampling, int x, int y) {
  const auto [left, top, width, height] = sampling.target;
  const float padding = sampling.zoom[3];
  if (x < left || y < top || x >= left + width || y >= top + height) {
    return {padding, padding, padding};
  }
  const std::vector<Tap> columns = TapsOf(sampling, 0, x - left);
  Color sum = {};
  for (const Tap row : TapsOf(sampling, 1, y - top)) {
    for (const Tap column : columns) {
      const Color color = ColorAt(channels, sampling, column.position, row.position);
      for (size_t i = 0; i < sum.size(); ++i) sum[i] += row.weight * column.weight * color[i];
    }
  }
  return sum;
}

}  // namespace

Sampling::Sampling(const Frame& frame, const Conversion& conversion) : dtype(conversion.dtype) {
  if (dtype != DType::kFloat32 && dtype != DType::kFloat16 && dtype != DType::kUInt8 &&
      dtype != DType::kInt8) {
    Fail(ErrorKind::kInvalidInput, "a frame becomes float32, float16, uint8 or int8, not ",
         Name(dtype));
  }
  const auto [from, to] = Place(frame, conversion);
  const auto [x, y] = StoredPixel(frame, from.left, from.top);
  const auto [right_x, right_y] = StoredPixel(frame, from.left + 1, from.top);
  const auto [down_x, down_y] = StoredPixel(frame, from.left, from.top + 1);
  source = {x, y, from.width, from.height};
  turn = {right_x - x, right_y - y, down_x - x, down_y - y};
  target = {to.left, to.top, to.width, to.height};

  const int count = conversion.colors == Colors::kGray ? 1 : 3;
  const int width = conversion.width;
  const int height = conversion.height;
  const bool last = conversion.channels_last;
  extents = last ? Extents{1, height, width, count} : Extents{1, count, height, width};
  image = {width, height, count, static_cast<int32_t>(dtype)};
  const auto samples = [&](int from_side, int to_side) {
    return conversion.antialias ? std::min((from_side + to_side - 1) / to_side, kMostSamples) : 1;
  };
  walk = {last ? count : 1, last ? 1 : width * height, samples(from.width, to.width),
          samples(from.height, to.height)};

  const bool is_rgb = frame.format == PixelFormat::kRgba;
  zoom = {static_cast<float>(from.width) / static_cast<float>(to.width),
          static_cast<float>(from.height) / static_cast<float>(to.height),
          is_rgb || IsFullRange(frame.color_space) ? 0.0F : 16.0F, conversion.padding};
  to_color = is_rgb ? std::array<Floats, 3>{{{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}}}
                    : YuvToRgb(frame.color_space);
  if (conversion.colors == Colors::kBgr) std::swap(to_color[0], to_color[2]);
  gain = bias = {};
  for (int i = 0; i < count; ++i) {
    gain[i] = 1 / conversion.std[i];
    bias[i] = -conversion.mean[i] * gain[i];
    if (std::isfinite(gain[i]) && std::isfinite(bias[i])) continue;
    Fail(ErrorKind::kInvalidInput, "channel ", i, " has a mean of ", conversion.mean[i],
         " and a std of ", conversion.std[i]);
  }
}

Tensor ConvertOnHost(const Channels& channels, const Sampling& sampling) {
  Tensor tensor(sampling.dtype, sampling.extents);
  const int width = sampling.image[0];
  const int count = sampling.image[2];
  for (int64_t pixel = 0; pixel < tensor.size() / count; ++pixel) {
    Color color = Resampled(channels, sampling, static_cast<int>(pixel % width),
                            static_cast<int>(pixel / width));
    if (count == 1) color[0] = 0.299F * color[0] + 0.587F * color[1] + 0.114F * color[2];
    for (int64_t i = 0; i < count; ++i) {
      const float value = color[i] * sampling.gain[i] + sampling.bias[i];
      tensor.SetDouble(pixel * sampling.walk[0] + i * sampling.walk[1],
                       IsFloat(sampling.dtype) ? value : std::nearbyint(value));
    }
  }
  return tensor;
}

}  // namespace onnxcl::frames
