#include <algorithm>
#include <cmath>

#include "runtime/base/error.h"
#include "tools/tensor_files/fitting.h"

namespace onnxcl::files {
namespace {

// What an input asks of an image; -1 leaves a size free.
struct Frame {
  bool channels_last = false;
  int64_t channels = -1;
  int64_t height = -1;
  int64_t width = -1;
};

bool IsChannelCount(int64_t size) { return size == 1 || size == 3 || size == 4; }

[[noreturn]] void FailOnShape(const ValueInfo& input, const char* problem) {
  Fail(ErrorKind::kInvalidInput, "the shape ", FormatDeclaredShape(input), " ", problem);
}

// Chooses between CHW and HWC from the first and last of those three sizes.
bool IsChannelsLast(int64_t first, int64_t last, const ValueInfo& input) {
  if (IsChannelCount(first) != IsChannelCount(last)) return IsChannelCount(last);
  if (first == 1 && last == 1) return false;
  if (IsChannelCount(first) || (first < 0 && last < 0)) {
    FailOnShape(input, "does not tell where the channels are; pass --layout nchw or nhwc");
  }
  return last < 0;
}

Frame FrameOf(const ValueInfo& input, const ImageOptions& options) {
  Extents sizes = {1, -1, -1, -1};
  if (input.shape) {
    sizes.clear();
    for (const DeclaredDim& dim : *input.shape) sizes.push_back(dim.size);
  }
  if (sizes.size() == 2) return {false, 1, sizes[0], sizes[1]};
  if (sizes.size() < 2) FailOnShape(input, "does not hold an image");
  const auto last = sizes.end() - 3;
  if (std::any_of(sizes.begin(), last, [](int64_t size) { return size >= 0 && size != 1; })) {
    FailOnShape(input, "holds several images; stack them in a .npy file");
  }
  const bool channels_last =
      options.layout.empty() ? IsChannelsLast(last[0], last[2], input) : options.layout == "nhwc";
  return channels_last ? Frame{true, last[2], last[0], last[1]}
                       : Frame{false, last[0], last[1], last[2]};
}

Image Framed(Image image, const Frame& frame, bool crop, Notes& notes) {
  int channels = image.channels >= 3 ? 3 : 1;
  if (frame.channels >= 0) channels = static_cast<int>(frame.channels);
  if (channels != image.channels) {
    constexpr const char* kModes[] = {"grey", "grey with alpha", "RGB", "RGBA"};
    notes.push_back(
        absl::StrCat("converted ", kModes[image.channels - 1], " to ", kModes[channels - 1]));
    image = WithChannels(std::move(image), channels);
  }
  const int width = frame.width < 0 ? image.width : static_cast<int>(frame.width);
  const int height = frame.height < 0 ? image.height : static_cast<int>(frame.height);
  if (width == image.width && height == image.height) return image;
  notes.push_back(absl::StrCat(crop ? "cropped and " : "", "resized from ", image.width, "x",
                               image.height, " to ", width, "x", height, " pixels"));
  return Resized(crop ? CropToAspect(image, width, height) : std::move(image), width, height);
}

std::vector<double> PerChannel(const std::vector<double>& values, double unset, int channels,
                               const char* flag) {
  if (values.size() > 1 && values.size() != channels) {
    Fail(ErrorKind::kInvalidInput, flag, " has ", values.size(), " values for ", channels,
         " channels");
  }
  std::vector<double> result = values;
  result.resize(channels, values.empty() ? unset : values[0]);
  return result;
}

double PixelRange(const ImageOptions& options, DType dtype, Notes& notes) {
  if (options.pixel_range > 0) return options.pixel_range;
  if (!IsFloat(dtype)) return 255;
  if (std::none_of(options.mean.begin(), options.mean.end(), [](double m) { return m > 1; })) {
    return 1;
  }
  notes.emplace_back("pixels run from 0 to 255, as --mean is above 1");
  return 255;
}

Tensor Normalised(const Image& image, bool channels_last, const ImageOptions& options, DType dtype,
                  Notes& notes) {
  const int channels = image.channels;
  const std::vector<double> mean = PerChannel(options.mean, 0, channels, "--mean");
  const std::vector<double> deviation = PerChannel(options.std, 1, channels, "--std");
  if (std::count(deviation.begin(), deviation.end(), 0.0) > 0) {
    Fail(ErrorKind::kInvalidInput, "--std cannot be 0");
  }
  const double range = PixelRange(options, dtype, notes);
  const int64_t pixels = int64_t{image.width} * image.height;
  Tensor tensor(dtype, channels_last ? Extents{image.height, image.width, channels}
                                     : Extents{channels, image.height, image.width});
  for (int c = 0; c < channels; ++c) {
    const int source = options.bgr && channels >= 3 && c < 3 ? 2 - c : c;
    for (int64_t p = 0; p < pixels; ++p) {
      // In float, so that 8-bit levels come back as whole numbers when the range is 255.
      const float level = image.samples[p * channels + source] * static_cast<float>(range);
      double value = (level - mean[c]) / deviation[c];
      if (!IsFloat(dtype)) value = std::round(value);
      const int64_t index = channels_last ? p * channels + c : c * pixels + p;
      tensor.SetDouble(index, value);
      if (!IsFloat(dtype) && tensor.GetDouble(index) != value) {
        Fail(ErrorKind::kInvalidInput, "the pixel value ", value, " does not fit ", Name(dtype),
             "; set --mean, --std or --pixel-range");
      }
    }
  }
  return tensor;
}

// A model that takes its pixels as one row.
bool IsFlat(const ValueInfo& input) {
  return input.shape && input.shape->size() == 2 && std::abs(input.shape->front().size) == 1 &&
         input.shape->back().size > 0;
}

}  // namespace

Tensor FitImage(Image image, const ValueInfo& input, const ImageOptions& options, Notes& notes) {
  constexpr int64_t kLongestSide = 1 << 16;
  if (input.dtype == DType::kString) FailOnShape(input, "holds strings, not an image");
  Frame frame = FrameOf(input, options);
  if (IsFlat(input)) {
    if (input.shape->back().size != int64_t{image.width} * image.height) {
      FailOnShape(input, "is flat, so it takes only an image with that many pixels");
    }
    frame = {false, 1, image.height, image.width};
  }
  if ((frame.channels >= 0 && !IsChannelCount(frame.channels)) || frame.width == 0 ||
      frame.height == 0 || std::max(frame.width, frame.height) > kLongestSide) {
    FailOnShape(input, "does not hold a grey, RGB or RGBA image");
  }
  image = Framed(std::move(image), frame, options.crop, notes);
  const Tensor tensor = Normalised(image, frame.channels_last, options, input.dtype, notes);
  if (IsFlat(input)) return tensor.Reshaped({1, tensor.size()});

  const size_t rank = input.shape ? input.shape->size() : 4;
  Extents extents = rank == 2 ? Extents{image.height, image.width} : tensor.extents();
  extents.insert(extents.begin(), rank - extents.size(), 1);
  return tensor.Reshaped(extents);
}

}  // namespace onnxcl::files
