#include "runtime/base/tensor.h"

#include <bit>
#include <cmath>
#include <cstdlib>
#include <cstring>

#include "absl/strings/str_join.h"
#include "runtime/base/error.h"
#include "runtime/base/narrow_float.h"

namespace onnxcl {

static_assert(std::endian::native == std::endian::little);

int64_t ElementCount(Span<int64_t> extents) {
  constexpr int64_t kMostElements = int64_t{1} << 56;
  // Zero extents are set aside so that the strides of an empty tensor cannot overflow either.
  int64_t count = 1;
  bool empty = false;
  for (const int64_t extent : extents) {
    ONNXCL_REQUIRE(extent >= 0, "shape ", FormatExtents(extents), " has a negative dimension");
    if (extent == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(count, extent, &count) || count > kMostElements) {
      Fail(ErrorKind::kLimit, "the element count of shape ", FormatExtents(extents), " overflows");
    }
  }
  return empty ? 0 : count;
}

std::string FormatExtents(Span<int64_t> extents) {
  return extents.empty() ? "scalar" : absl::StrJoin(extents, "x");
}

int64_t SaturateToInteger(double value, DType dtype) {
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(LowestInteger(dtype))) return LowestInteger(dtype);
  if (dtype == DType::kUInt64) {
    return value >= 0x1p64 ? -1 : static_cast<int64_t>(static_cast<uint64_t>(value));
  }
  if (value >= static_cast<double>(HighestInteger(dtype))) return HighestInteger(dtype);
  return static_cast<int64_t>(value);
}

const Extents& Tensor::NoElements() {
  static const auto* const extents = new Extents{0};
  return *extents;
}

void Tensor::SetExtents(Extents extents) {
  size_ = ElementCount(extents);
  extents_ = std::make_shared<const Extents>(std::move(extents));
}

Tensor::Tensor(DType dtype, Extents extents) : dtype_(dtype) {
  SetExtents(std::move(extents));
  if (dtype == DType::kString) {
    auto strings = std::make_shared<std::vector<std::string>>(size_);
    data_ = reinterpret_cast<std::byte*>(strings->data());
    owner_ = std::move(strings);
    return;
  }
  data_ = static_cast<std::byte*>(std::calloc(byte_size() + 1, 1));
  if (data_ == nullptr) {
    Fail(ErrorKind::kLimit, "out of host memory for a tensor of ", byte_size(), " bytes");
  }
  owner_ = std::shared_ptr<void>(data_, std::free);
}

Tensor Tensor::Borrow(DType dtype, Extents extents, const void* data,
                      std::shared_ptr<const void> owner) {
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.SetExtents(std::move(extents));
  tensor.data_ = static_cast<std::byte*>(const_cast<void*>(data));
  tensor.owner_ = std::move(owner);
  return tensor;
}

Tensor Tensor::Mapped(DType dtype, Extents extents, const void* data,
                      std::shared_ptr<const void> owner) {
  Tensor tensor = Borrow(dtype, std::move(extents), data, std::move(owner));
  tensor.mapped_ = true;
  return tensor;
}

Tensor Tensor::OnDevice(DType dtype, Extents extents, std::shared_ptr<DeviceMemory> memory) {
  Tensor tensor = Borrow(dtype, std::move(extents), nullptr, nullptr);
  tensor.memory_ = std::move(memory);
  return tensor;
}

Tensor Tensor::FromInts(DType dtype, Extents extents, Span<int64_t> values) {
  Tensor tensor(dtype, std::move(extents));
  ONNXCL_ASSERT(tensor.size() == values.size());
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.SetInt(i, values[i]);
  return tensor;
}

Tensor Tensor::FromDoubles(DType dtype, Extents extents, Span<double> values) {
  Tensor tensor(dtype, std::move(extents));
  ONNXCL_ASSERT(tensor.size() == values.size());
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.SetDouble(i, values[i]);
  return tensor;
}

Tensor Tensor::Reshaped(Extents extents) const {
  ONNXCL_REQUIRE(ElementCount(extents) == size_, "cannot reshape ", FormatExtents(this->extents()),
                 " to ", FormatExtents(extents));
  Tensor tensor = *this;
  tensor.SetExtents(std::move(extents));
  return tensor;
}

Tensor Tensor::Reinterpreted(DType dtype, Extents extents) const {
  Tensor tensor = *this;
  tensor.dtype_ = dtype;
  tensor.SetExtents(std::move(extents));
  ONNXCL_ASSERT(tensor.byte_size() <= byte_size());
  return tensor;
}

const std::string& Tensor::string(int64_t index) const {
  ONNXCL_REQUIRE(dtype_ == DType::kString, "expected strings, not ", Name(dtype_));
  return reinterpret_cast<const std::string*>(data_)[index];
}

std::string& Tensor::mutable_string(int64_t index) {
  return const_cast<std::string&>(string(index));
}

uint64_t Tensor::GetBits(int64_t index) const {
  const int bits = Bits(dtype_);
  ONNXCL_REQUIRE(bits != 0, "expected numbers, not strings");
  uint64_t value = 0;
  std::memcpy(&value, data_ + index * bits / 8, (bits + 7) / 8);
  return bits < 8 ? value >> (index * bits % 8) & ((1U << bits) - 1) : value;
}

void Tensor::SetBits(int64_t index, uint64_t bits) {
  const int width = Bits(dtype_);
  ONNXCL_REQUIRE(width != 0, "expected numbers, not strings");
  std::byte* target = data_ + index * width / 8;
  if (width < 8) {
    const int64_t shift = index * width % 8;
    const uint64_t mask = ((uint64_t{1} << width) - 1) << shift;
    bits = (static_cast<uint64_t>(*target) & ~mask) | (bits << shift & mask);
  }
  std::memcpy(target, &bits, (width + 7) / 8);
}

double Tensor::GetDouble(int64_t index) const {
  const auto bits = GetBits(index);
  if (dtype_ == DType::kFloat32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (dtype_ == DType::kFloat64) return std::bit_cast<double>(bits);
  if (IsFloat(dtype_)) return DecodeNarrowFloat(dtype_, static_cast<uint32_t>(bits));
  if (dtype_ == DType::kUInt64) return static_cast<double>(bits);
  return static_cast<double>(GetInt(index));
}

int64_t Tensor::GetInt(int64_t index) const {
  if (IsFloat(dtype_)) return SaturateToInteger(GetDouble(index), DType::kInt64);
  const uint64_t bits = GetBits(index);
  if (dtype_ == DType::kBool) return bits != 0 ? 1 : 0;
  const int unused = IsSignedInteger(dtype_) ? 64 - Bits(dtype_) : 0;
  return static_cast<int64_t>(bits << unused) >> unused;
}

void Tensor::SetDouble(int64_t index, double value) {
  if (dtype_ == DType::kFloat32) {
    SetBits(index, std::bit_cast<uint32_t>(static_cast<float>(value)));
  } else if (dtype_ == DType::kFloat64) {
    SetBits(index, std::bit_cast<uint64_t>(value));
  } else if (IsFloat(dtype_)) {
    SetBits(index, EncodeNarrowFloat(dtype_, static_cast<float>(value)));
  } else if (dtype_ == DType::kBool) {
    SetBits(index, value != 0 ? 1 : 0);
  } else {
    SetBits(index, SaturateToInteger(value, dtype_));
  }
}

void Tensor::SetInt(int64_t index, int64_t value) {
  if (IsInteger(dtype_)) {
    SetBits(index, value);
  } else {
    SetDouble(index, static_cast<double>(value));
  }
}

std::vector<int64_t> Tensor::ToInts() const {
  std::vector<int64_t> values(size_);
  for (int64_t i = 0; i < size_; ++i) values[i] = GetInt(i);
  return values;
}

std::vector<double> Tensor::ToDoubles() const {
  std::vector<double> values(size_);
  for (int64_t i = 0; i < size_; ++i) values[i] = GetDouble(i);
  return values;
}

}  // namespace onnxcl
