#include "tools/tensor_files/image.h"

#include <algorithm>
#include <cmath>

#include "runtime/base/tensor.h"

namespace onnxcl::files {
namespace {

// Resizes the rows with a triangle filter and transposes, so that two calls resize both axes.
Image ResizeRowsAndTranspose(const Image& image, int width) {
  Image result(image.height, width, image.channels);
  const double scale = static_cast<double>(image.width) / width;
  const double radius = std::max(scale, 1.0);
  for (int x = 0; x < width; ++x) {
    const double centre = (x + 0.5) * scale;
    const int first = std::max(0, static_cast<int>(centre - radius));
    const int end = std::min(image.width, static_cast<int>(centre + radius) + 1);
    std::vector<double> weights;
    double total = 0;
    for (int source = first; source < end; ++source) {
      weights.push_back(std::max(0.0, 1 - std::abs(source + 0.5 - centre) / radius));
      total += weights.back();
    }
    for (int y = 0; y < image.height; ++y) {
      const float* samples = image.pixel(first, y);
      for (int channel = 0; channel < image.channels; ++channel) {
        double sum = 0;
        for (size_t i = 0; i < weights.size(); ++i) {
          sum += weights[i] * samples[i * image.channels + channel];
        }
        result.pixel(y, x)[channel] = static_cast<float>(sum / total);
      }
    }
  }
  return result;
}

}  // namespace

Image::Image(int width, int height, int channels)
    : width(width),
      height(height),
      channels(channels),
      samples(ElementCount({width, height, channels})) {}

const char* ImageFormat(std::string_view bytes) {
  if (bytes.starts_with("\x89PNG")) return "PNG";
  if (bytes.starts_with("\xff\xd8\xff")) return "JPEG";
  if (bytes.starts_with("GIF87a") || bytes.starts_with("GIF89a")) return "GIF";
  if (bytes.size() < 12) return nullptr;
  if (bytes.starts_with("RIFF") && bytes.substr(8, 4) == "WEBP") return "WebP";
  if (bytes.substr(4, 7) == "ftyphei" || bytes.substr(4, 7) == "ftypavi") return "HEIF";
  return nullptr;
}

Image Upright(Image image, int orientation) {
  if (orientation < 2 || orientation > 8) return image;
  const bool transpose = orientation >= 5;
  const bool mirror_x = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool mirror_y =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image result = transpose ? Image(image.height, image.width, image.channels)
                           : Image(image.width, image.height, image.channels);
  for (int y = 0; y < image.height; ++y) {
    for (int x = 0; x < image.width; ++x) {
      const float* source =
          image.pixel(mirror_x ? image.width - 1 - x : x, mirror_y ? image.height - 1 - y : y);
      std::copy_n(source, image.channels, transpose ? result.pixel(y, x) : result.pixel(x, y));
    }
  }
  return result;
}

Image WithChannels(Image image, int channels) {
  if (image.channels == channels) return image;
  const bool has_colour = image.channels >= 3;
  const bool has_alpha = image.channels % 2 == 0;
  Image result(image.width, image.height, channels);
  for (int y = 0; y < image.height; ++y) {
    for (int x = 0; x < image.width; ++x) {
      const float* from = image.pixel(x, y);
      float* to = result.pixel(x, y);
      if (channels == 1 && has_colour) {
        to[0] = static_cast<float>(0.299 * from[0] + 0.587 * from[1] + 0.114 * from[2]);
        continue;
      }
      for (int c = 0; c < std::min(channels, 3); ++c) to[c] = from[has_colour ? c : 0];
      if (channels == 4) to[3] = has_alpha ? from[image.channels - 1] : 1.0F;
    }
  }
  return result;
}

Image CropToAspect(const Image& image, int width, int height) {
  const auto kept = [](int64_t wanted, int whole) {
    return static_cast<int>(std::clamp<int64_t>(wanted, 1, whole));
  };
  Image result(kept(int64_t{image.height} * width / height, image.width),
               kept(int64_t{image.width} * height / width, image.height), image.channels);
  const int left = (image.width - result.width) / 2;
  const int top = (image.height - result.height) / 2;
  for (int y = 0; y < result.height; ++y) {
    std::copy_n(image.pixel(left, top + y), result.width * image.channels, result.pixel(0, y));
  }
  return result;
}

Image Resized(Image image, int width, int height) {
  if (image.width == width && image.height == height) return image;
  return ResizeRowsAndTranspose(ResizeRowsAndTranspose(image, width), height);
}

}  // namespace onnxcl::files
