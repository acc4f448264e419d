#include <cstdio>
#include <cstring>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "runtime/base/error.h"
#include "tools/tensor_files/image.h"

#ifdef ONNXCL_FILE_LIBRARIES
#include <jpeglib.h>
// After jpeglib.h, which it needs.
#include <jerror.h>
#include <png.h>
#endif

namespace onnxcl::files {

#ifdef ONNXCL_FILE_LIBRARIES
namespace {

constexpr std::string_view kExifSignature("Exif\0\0", 6);

void CheckSize(int64_t width, int64_t height, int64_t channels, int64_t max_bytes) {
  constexpr int64_t kMostPixels = int64_t{1} << 28;
  if (width * height > kMostPixels || width * height * channels * 4 > max_bytes) {
    Fail(ErrorKind::kLimit, "the image is too large, at ", width, "x", height, " pixels");
  }
}

// 1, which is upright, if the block does not say. It is read here because libexif's licence does
// not suit static linking. The block is a TIFF file:
//   "II" or "MM" (byte order), 42, u32 offset of the first directory
//   directory: u16 count, then entries of u16 tag, u16 type, u32 count, 4 bytes of value
int ExifOrientation(std::string_view tiff) {
  constexpr int kOrientationTag = 0x0112;
  constexpr int kShortType = 3;
  constexpr int kEntryBytes = 12;
  const bool is_big_endian = tiff.starts_with("MM");
  if (!is_big_endian && !tiff.starts_with("II")) return 1;
  // Zero beyond the end.
  const auto read = [&](int64_t offset, int bytes) {
    int64_t value = 0;
    if (offset + bytes > std::ssize(tiff)) return value;
    for (int i = 0; i < bytes; ++i) {
      value = value << 8 | static_cast<uint8_t>(tiff[offset + (is_big_endian ? i : bytes - 1 - i)]);
    }
    return value;
  };
  const int64_t directory = read(4, 4);
  for (int64_t i = 0; i < read(directory, 2); ++i) {
    const int64_t entry = directory + 2 + i * kEntryBytes;
    if (read(entry, 2) != kOrientationTag || read(entry + 2, 2) != kShortType) continue;
    const auto orientation = static_cast<int>(read(entry + 8, 2));
    return orientation >= 1 && orientation <= 8 ? orientation : 1;
  }
  return 1;
}

void FailOnPng(png_structp /*png*/, const char* message) {
  Fail(ErrorKind::kInvalidInput, "damaged PNG file: ", message);
}

void ReadPngBytes(png_structp png, png_bytep buffer, size_t size) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (size > rest.size()) FailOnPng(png, "it is truncated");
  std::memcpy(buffer, rest.data(), size);
  rest.remove_prefix(size);
}

int PngOrientation(png_structp png, png_infop info) {
  png_uint_32 size = 0;
  png_bytep block = nullptr;
  if (png_get_eXIf_1(png, info, &size, &block) == 0) return 1;
  return ExifOrientation({reinterpret_cast<const char*>(block), size});
}

Image DecodePng(std::string_view bytes, int64_t max_bytes) {
  // Deflate packs about 1000 bytes into one, and a byte holds at most 8 pixels.
  const int64_t most_pixels = static_cast<int64_t>(bytes.size()) * 8 * 1100;
  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, FailOnPng,
                                           [](png_structp, const char*) {});
  png_infop info = png_create_info_struct(png);
  const absl::Cleanup destroy = [&] { png_destroy_read_struct(&png, &info, nullptr); };
  if (info == nullptr) throw std::bad_alloc();
  png_set_read_fn(png, &bytes, ReadPngBytes);
  png_read_info(png, info);
  png_set_expand_16(png);
  png_set_swap(png);
  png_set_interlace_handling(png);
  png_read_update_info(png, info);

  const int width = static_cast<int>(png_get_image_width(png, info));
  const int height = static_cast<int>(png_get_image_height(png, info));
  const int channels = png_get_channels(png, info);
  if (int64_t{width} * height > most_pixels) FailOnPng(png, "it is too short for its size");
  CheckSize(width, height, channels, max_bytes);
  Image image(width, height, channels);
  std::vector<uint16_t> samples(image.samples.size());
  std::vector<png_bytep> rows(height);
  for (int y = 0; y < height; ++y) {
    rows[y] = reinterpret_cast<png_bytep>(&samples[int64_t{y} * width * channels]);
  }
  png_read_image(png, rows.data());
  png_read_end(png, info);
  for (size_t i = 0; i < samples.size(); ++i) {
    image.samples[i] = static_cast<float>(samples[i]) / 65535;
  }
  return Upright(std::move(image), PngOrientation(png, info));
}

void FailOnJpeg(j_common_ptr jpeg) {
  char message[JMSG_LENGTH_MAX];
  jpeg->err->format_message(jpeg, message);
  Fail(ErrorKind::kInvalidInput, "damaged JPEG file: ", message);
}

// libjpeg only warns about lost data and fills in grey, which would be a silent wrong input.
void OnJpegMessage(j_common_ptr jpeg, int level) {
  const int code = jpeg->err->msg_code;
  const bool harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                        code == JWRN_NOT_SEQUENTIAL || code == JWRN_ADOBE_XFORM;
  if (level < 0 && !harmless) FailOnJpeg(jpeg);
}

int JpegOrientation(const jpeg_decompress_struct& jpeg) {
  for (jpeg_saved_marker_ptr marker = jpeg.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view block(reinterpret_cast<char*>(marker->data), marker->data_length);
    if (block.starts_with(kExifSignature)) {
      return ExifOrientation(block.substr(kExifSignature.size()));
    }
  }
  return 1;
}

// JPEG files hold their inks inverted, so each colour is its ink times the black.
Image CmykToRgb(Image image) {
  for (size_t i = 0; i < image.samples.size(); i += 4) {
    for (size_t c = 0; c < 3; ++c) image.samples[i + c] *= image.samples[i + 3];
  }
  return WithChannels(std::move(image), 3);
}

Image DecodeJpeg(std::string_view bytes, int64_t max_bytes) {
  jpeg_error_mgr errors = {};
  jpeg_decompress_struct jpeg = {};
  jpeg.err = jpeg_std_error(&errors);
  errors.error_exit = FailOnJpeg;
  errors.emit_message = OnJpegMessage;
  const absl::Cleanup destroy = [&] { jpeg_destroy_decompress(&jpeg); };
  jpeg_create_decompress(&jpeg);
  jpeg_mem_src(&jpeg, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xffff);
  jpeg_read_header(&jpeg, TRUE);
  CheckSize(jpeg.image_width, jpeg.image_height, jpeg.num_components, max_bytes);
  const int orientation = JpegOrientation(jpeg);
  jpeg_start_decompress(&jpeg);
  if (jpeg.out_color_space == JCS_UNKNOWN) {
    Fail(ErrorKind::kInvalidInput, "the JPEG file has an unknown colour space");
  }

  Image image;
  image.width = static_cast<int>(jpeg.output_width);
  image.height = static_cast<int>(jpeg.output_height);
  image.channels = jpeg.output_components;
  std::vector<JSAMPLE> row(int64_t{image.width} * image.channels);
  while (jpeg.output_scanline < jpeg.output_height) {
    JSAMPROW rows = row.data();
    jpeg_read_scanlines(&jpeg, &rows, 1);
    for (const JSAMPLE sample : row) image.samples.push_back(static_cast<float>(sample) / 255);
  }
  if (jpeg.out_color_space == JCS_CMYK) image = CmykToRgb(std::move(image));
  return Upright(std::move(image), orientation);
}

}  // namespace

Image DecodeImage(std::string_view bytes, int64_t max_bytes) {
  const char* known = ImageFormat(bytes);
  const std::string format = known != nullptr ? known : "no known kind of";
  if (format == "PNG") return DecodePng(bytes, max_bytes);
  if (format == "JPEG") return DecodeJpeg(bytes, max_bytes);
  Fail(ErrorKind::kInvalidInput, "this is ", known != nullptr ? "a " : "", format,
       " image; convert it to PNG or JPEG");
}

#else

Image DecodeImage(std::string_view /*bytes*/, int64_t /*max_bytes*/) {
  Fail(ErrorKind::kUnsupported, "this build does not read images; pass .npy or .pb");
}

#endif

}  // namespace onnxcl::files
