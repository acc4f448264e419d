#include "runtime/base/dtype.h"

#include <array>
#include <limits>

namespace onnxcl {
namespace {

enum class Family { kNone, kFloat, kSigned, kUnsigned, kOther };

struct Traits {
  const char* name = nullptr;
  int bits = 0;
  Family family = Family::kNone;
};

constexpr std::array<Traits, 29> kTraits = {{
    {},
    {"float32", 32, Family::kFloat},
    {"uint8", 8, Family::kUnsigned},
    {"int8", 8, Family::kSigned},
    {"uint16", 16, Family::kUnsigned},
    {"int16", 16, Family::kSigned},
    {"int32", 32, Family::kSigned},
    {"int64", 64, Family::kSigned},
    {"string", 0, Family::kOther},
    {"bool", 8, Family::kOther},
    {"float16", 16, Family::kFloat},
    {"float64", 64, Family::kFloat},
    {"uint32", 32, Family::kUnsigned},
    {"uint64", 64, Family::kUnsigned},
    {},
    {},
    {"bfloat16", 16, Family::kFloat},
    {"float8e4m3fn", 8, Family::kFloat},
    {"float8e4m3fnuz", 8, Family::kFloat},
    {"float8e5m2", 8, Family::kFloat},
    {"float8e5m2fnuz", 8, Family::kFloat},
    {"uint4", 4, Family::kUnsigned},
    {"int4", 4, Family::kSigned},
    {"float4e2m1", 4, Family::kFloat},
    {"float8e8m0", 8, Family::kFloat},
    {"uint2", 2, Family::kUnsigned},
    {"int2", 2, Family::kSigned},
    {"float6e2m3", 8, Family::kFloat},
    {"float6e3m2", 8, Family::kFloat},
}};

const Traits& TraitsOf(DType dtype) { return kTraits[static_cast<int>(dtype)]; }

}  // namespace

std::optional<DType> DTypeFromOnnx(int64_t number) {
  if (number < 0 || number >= kTraits.size() || kTraits[number].family == Family::kNone) {
    return std::nullopt;
  }
  return static_cast<DType>(number);
}

const char* Name(DType dtype) { return TraitsOf(dtype).name; }
int Bits(DType dtype) { return TraitsOf(dtype).bits; }
bool IsFloat(DType dtype) { return TraitsOf(dtype).family == Family::kFloat; }
bool IsSignedInteger(DType dtype) { return TraitsOf(dtype).family == Family::kSigned; }

bool IsInteger(DType dtype) {
  return IsSignedInteger(dtype) || TraitsOf(dtype).family == Family::kUnsigned;
}

DType ComputeType(DType dtype) {
  if (IsNarrowFloat(dtype)) return DType::kFloat32;
  if (IsPacked(dtype)) return IsSignedInteger(dtype) ? DType::kInt8 : DType::kUInt8;
  return dtype;
}

int64_t LowestInteger(DType dtype) {
  return IsSignedInteger(dtype) ? -HighestInteger(dtype) - 1 : 0;
}

int64_t HighestInteger(DType dtype) {
  const int value_bits = Bits(dtype) - (IsSignedInteger(dtype) ? 1 : 0);
  return value_bits >= 63 ? std::numeric_limits<int64_t>::max() : (int64_t{1} << value_bits) - 1;
}

}  // namespace onnxcl
