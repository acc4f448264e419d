#pragma once

#include <cstdint>

#include "runtime/base/dtype.h"

namespace onnxcl {

// Describes a float of fewer than 32 bits, for the host and for generated kernels alike.
struct NarrowFormat {
  int bits;
  int mantissa_bits;
  int bias;
  uint32_t largest;   // Code of the largest finite value.
  uint32_t nan;       // The sign bit alone in formats without a negative zero.
  uint32_t overflow;  // Code, without sign, for values past the largest.
};

// Not for float8e8m0, which has neither sign nor zero.
NarrowFormat FormatOf(DType dtype);

float DecodeNarrowFloat(DType dtype, uint32_t code);
// Rounds to nearest, ties to even; float8e8m0 keeps the exponent. Overflow gives infinity, or NaN
// or the largest value in formats without one: clamp to LargestFinite first to saturate.
uint32_t EncodeNarrowFloat(DType dtype, float value);
// For any float type.
double LargestFinite(DType dtype);

}  // namespace onnxcl
