#pragma once

#include <cstdint>
#include <optional>

namespace onnxcl {

// Numbered as in ONNX's TensorProto.DataType.
enum class DType : uint8_t {
  kFloat32 = 1,
  kUInt8 = 2,
  kInt8 = 3,
  kUInt16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUInt32 = 12,
  kUInt64 = 13,
  kBFloat16 = 16,
  kFloat8E4M3FN = 17,
  kFloat8E4M3FNUZ = 18,
  kFloat8E5M2 = 19,
  kFloat8E5M2FNUZ = 20,
  kUInt4 = 21,
  kInt4 = 22,
  kFloat4E2M1 = 23,
  kFloat8E8M0 = 24,
  kUInt2 = 25,
  kInt2 = 26,
  kFloat6E2M3 = 27,
  kFloat6E3M2 = 28,
};

// Empty for numbers that name no supported type.
std::optional<DType> DTypeFromOnnx(int64_t number);
// "float32", "uint8", "float8e4m3fn", ...
const char* Name(DType dtype);
// Bits of storage; 8 for bool and the 6-bit floats, and 0 for strings.
int Bits(DType dtype);
bool IsFloat(DType dtype);
// Bool is not an integer.
bool IsInteger(DType dtype);
bool IsSignedInteger(DType dtype);
// Floats of fewer than 32 bits.
inline bool IsNarrowFloat(DType dtype) { return IsFloat(dtype) && Bits(dtype) < 32; }
inline bool IsFloat6(DType dtype) {
  return dtype == DType::kFloat6E2M3 || dtype == DType::kFloat6E3M2;
}
// Several elements share a byte, the first in the lowest bits.
inline bool IsPacked(DType dtype) { return Bits(dtype) == 2 || Bits(dtype) == 4; }
// The type that arithmetic uses: float32 for narrow floats, 8 bits for packed integers.
DType ComputeType(DType dtype);
// The range of an integer type; that of uint64 is cut to fit.
int64_t LowestInteger(DType dtype);
int64_t HighestInteger(DType dtype);
inline int64_t ByteSize(DType dtype, int64_t elements) { return (elements * Bits(dtype) + 7) / 8; }

}  // namespace onnxcl
