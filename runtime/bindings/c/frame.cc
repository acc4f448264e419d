#include <algorithm>
#include <limits>

#include "runtime/bindings/c/handles.h"
#include "runtime/bindings/c/status.h"

namespace onnxcl::c_api {
namespace {

template <typename Enum>
Enum ToEnum(int32_t number, Enum last, const char* name) {
  CheckArgument(number >= 0 && number <= static_cast<int32_t>(last), number, " is not a ", name);
  return static_cast<Enum>(number);
}

frames::Plane ToPlane(const ocl::Device* device, const onnxcl_plane& given) {
  frames::Plane plane = {
      .offset = given.offset, .row_stride = given.row_stride, .pixel_stride = given.pixel_stride};
  if (given.data != nullptr) {
    const auto size = std::min<size_t>(given.size, std::numeric_limits<int32_t>::max());
    plane.memory = Tensor::Borrow(DType::kUInt8, {static_cast<int64_t>(size)}, given.data, nullptr);
  } else if (given.tensor != nullptr) {
    plane.memory = Accept(device, given.tensor).tensor;
  }
  CheckArgument(plane.memory.size() > 0 || (given.data == nullptr && given.tensor == nullptr),
                "a plane's memory has no size");
  return plane;
}

// Without its planes.
frames::Frame ToFrame(const onnxcl_frame& given) {
  return {.format = ToEnum(given.format, frames::PixelFormat::kYuv420, "format"),
          .color_space = ToEnum(given.color_space, frames::ColorSpace::kBt709Full, "color space"),
          .width = given.width,
          .height = given.height,
          .hardware_buffer = given.hardware_buffer,
          .rotation = given.rotation,
          .mirror = given.mirror != 0};
}

frames::Conversion ToConversion(const onnxcl_conversion* pointer) {
  const onnxcl_conversion given = ReadStruct(NotNull(pointer, "conversion"), "onnxcl_conversion");
  const std::optional<DType> dtype =
      given.dtype == 0 ? DType::kFloat32 : DTypeFromOnnx(given.dtype);
  if (!dtype) Fail(ErrorKind::kInvalidInput, given.dtype, " is not an element type");
  const auto [left, top, width, height] = given.region;
  frames::Conversion conversion = {
      .width = given.width,
      .height = given.height,
      .dtype = *dtype,
      .channels_last = given.channels_last != 0,
      .colors = ToEnum(given.colors, frames::Colors::kGray, "choice of colors"),
      .region = {left, top, width, height},
      .fit = ToEnum(given.fit, frames::Fit::kLetterbox, "fit"),
      .antialias = given.antialias != 0,
      .padding = given.padding};
  for (size_t i = 0; i < conversion.mean.size(); ++i) {
    conversion.mean[i] = given.mean[i];
    conversion.std[i] = given.std[i] == 0 ? 1 : given.std[i];
  }
  return conversion;
}

onnxcl_value* Convert(RunQueue& queue, const onnxcl_frame& given,
                      const frames::Conversion& conversion) {
  frames::Frame frame = ToFrame(given);
  for (size_t i = 0; i < frame.planes.size(); ++i) {
    frame.planes[i] = ToPlane(queue.device().get(), given.planes[i]);
  }
  return new onnxcl_value{queue.device(), queue.Convert(frame, conversion)};
}

onnxcl_rectangle ToC(const frames::Rectangle& rectangle) {
  return {rectangle.left, rectangle.top, rectangle.width, rectangle.height};
}

}  // namespace
}  // namespace onnxcl::c_api

using onnxcl::c_api::NotNull;
using onnxcl::c_api::ReadStruct;
using onnxcl::c_api::ToConversion;

onnxcl_status onnxcl_queue_convert(onnxcl_queue* queue, const onnxcl_frame* frame,
                                   const onnxcl_conversion* conversion, onnxcl_value** tensor) {
  return onnxcl::c_api::Create(tensor, [&] {
    return onnxcl::c_api::Convert(*NotNull(queue, "queue")->queue,
                                  ReadStruct(NotNull(frame, "frame"), "onnxcl_frame"),
                                  ToConversion(conversion));
  });
}

onnxcl_status onnxcl_frame_placement(const onnxcl_frame* frame, const onnxcl_conversion* conversion,
                                     onnxcl_rectangle* source, onnxcl_rectangle* target) {
  return onnxcl::c_api::Guard([&] {
    const onnxcl::frames::Placement placement = onnxcl::frames::Place(
        onnxcl::c_api::ToFrame(ReadStruct(NotNull(frame, "frame"), "onnxcl_frame")),
        ToConversion(conversion));
    *NotNull(source, "source") = onnxcl::c_api::ToC(placement.source);
    *NotNull(target, "target") = onnxcl::c_api::ToC(placement.target);
  });
}
