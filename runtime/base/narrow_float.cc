#include "runtime/base/narrow_float.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "runtime/base/error.h"

namespace onnxcl {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr uint32_t kExponentOnlyNan = 255;

}  // namespace

NarrowFormat FormatOf(DType dtype) {
  switch (dtype) {
    case DType::kFloat16:
      return {16, 10, 15, 0x7bff, 0x7e00, 0x7c00};
    case DType::kBFloat16:
      return {16, 7, 127, 0x7f7f, 0x7fc0, 0x7f80};
    case DType::kFloat8E4M3FN:
      return {8, 3, 7, 0x7e, 0x7f, 0x7f};
    case DType::kFloat8E4M3FNUZ:
      return {8, 3, 8, 0x7f, 0x80, 0x80};
    case DType::kFloat8E5M2:
      return {8, 2, 15, 0x7b, 0x7e, 0x7c};
    case DType::kFloat8E5M2FNUZ:
      return {8, 2, 16, 0x7f, 0x80, 0x80};
    case DType::kFloat4E2M1:
      return {4, 1, 1, 0x7, 0x8, 0x7};
    case DType::kFloat6E2M3:
      return {6, 3, 1, 0x1f, 0x20, 0x1f};
    case DType::kFloat6E3M2:
      return {6, 2, 3, 0x1f, 0x20, 0x1f};
    default:
      Fail(ErrorKind::kInternal, Name(dtype), " is not a narrow float format");
  }
}

float DecodeNarrowFloat(DType dtype, uint32_t code) {
  if (dtype == DType::kFloat8E8M0) {
    return code == kExponentOnlyNan ? kNan : std::ldexp(1.0F, static_cast<int>(code) - 127);
  }
  const NarrowFormat format = FormatOf(dtype);
  const uint32_t sign = 1U << (format.bits - 1);
  const uint32_t magnitude = code & (sign - 1);
  if (code == sign && format.overflow == sign) return kNan;
  float value = kNan;
  if (magnitude <= format.largest) {
    const int exponent = std::max(static_cast<int>(magnitude >> format.mantissa_bits), 1);
    const uint32_t significand = magnitude - ((exponent - 1) << format.mantissa_bits);
    value =
        std::ldexp(static_cast<float>(significand), exponent - format.bias - format.mantissa_bits);
  } else if (magnitude == format.overflow && magnitude != format.nan) {
    value = std::numeric_limits<float>::infinity();
  }
  return (code & sign) != 0 ? -value : value;
}

uint32_t EncodeNarrowFloat(DType dtype, float value) {
  const int float_exponent = static_cast<int>(std::bit_cast<uint32_t>(value) >> 23 & 255);
  if (dtype == DType::kFloat8E8M0) return float_exponent;
  const NarrowFormat format = FormatOf(dtype);
  const uint32_t sign_bit = 1U << (format.bits - 1);
  const uint32_t sign = std::signbit(value) ? sign_bit : 0;
  if (std::isnan(value)) return format.nan;
  if (std::isinf(value)) return sign | format.overflow;
  const int exponent = std::max(float_exponent - 127 + format.bias, 1);
  const float steps =
      std::nearbyint(std::ldexp(std::fabs(value), format.bias + format.mantissa_bits - exponent));
  const uint32_t magnitude =
      ((exponent - 1) << format.mantissa_bits) + static_cast<uint32_t>(steps);
  if (magnitude > format.largest) return sign | format.overflow;
  return magnitude == 0 && format.overflow == sign_bit ? 0 : sign | magnitude;
}

double LargestFinite(DType dtype) {
  if (dtype == DType::kFloat64) return std::numeric_limits<double>::max();
  if (dtype == DType::kFloat32) return std::numeric_limits<float>::max();
  if (dtype == DType::kFloat8E8M0) return DecodeNarrowFloat(dtype, kExponentOnlyNan - 1);
  return DecodeNarrowFloat(dtype, FormatOf(dtype).largest);
}

}  // namespace onnxcl
