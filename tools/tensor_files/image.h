#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace onnxcl::files {

// Rows of interleaved samples from 0 to 1: grey, grey and alpha, RGB or RGBA.
struct Image {
  int width = 0;
  int height = 0;
  int channels = 0;
  std::vector<float> samples;

  Image() = default;
  Image(int width, int height, int channels);
  float* pixel(int x, int y) { return &samples[(int64_t{y} * width + x) * channels]; }
  const float* pixel(int x, int y) const { return &samples[(int64_t{y} * width + x) * channels]; }
};

// "PNG", "JPEG", the name of an image format that cannot be decoded, or null.
const char* ImageFormat(std::string_view bytes);
// Decodes PNG or JPEG and turns it upright. Accepts any bytes, and throws Error on damage or if the
// samples would take more than `max_bytes`.
Image DecodeImage(std::string_view bytes, int64_t max_bytes);

// Applies an EXIF orientation, 1 to 8.
Image Upright(Image image, int orientation);
// To 1 (grey), 3 (RGB) or 4 (RGBA) channels. Alpha is dropped, not blended.
Image WithChannels(Image image, int channels);
// The largest centred part with the proportions of width by height.
Image CropToAspect(const Image& image, int width, int height);
// Bilinear, averaging when it shrinks.
Image Resized(Image image, int width, int height);

}  // namespace onnxcl::files
