#include "frontend/import/tensor_reader.h"

#include <cstring>

#include "absl/strings/numbers.h"
#include "runtime/base/error.h"
#include "runtime/base/tensor_limits.h"

namespace onnxcl::frontend {
namespace {

void RequireDataSize(int64_t found, int64_t needed, const char* unit, const Extents& extents) {
  ONNXCL_REQUIRE(found == needed, "its data has ", found, " ", unit, ", but shape ",
                 FormatExtents(extents), " needs ", needed);
}

// 6-bit floats are a stream of bits in a file, and a byte each in memory.
int64_t RawSize(DType dtype, const Extents& extents) {
  const int64_t count = ElementCount(extents);
  return IsFloat6(dtype) ? (count * 6 + 7) / 8 : ByteSize(dtype, count);
}

Tensor UnpackFloat6(const void* data, int64_t length, DType dtype, const Extents& extents) {
  const auto* bytes = static_cast<const uint8_t*>(data);
  Tensor tensor(dtype, extents);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const int64_t first = i * 6 / 8;
    const unsigned both = bytes[first] | (first + 1 < length ? bytes[first + 1] << 8 : 0);
    tensor.SetBits(i, both >> (i * 6 % 8) & 63);
  }
  return tensor;
}

Tensor BorrowRange(const Bytes& file, int64_t offset, int64_t length, DType dtype,
                   Extents extents) {
  ONNXCL_REQUIRE(dtype != DType::kString, "strings cannot be stored as raw bytes");
  RequireDataSize(length, RawSize(dtype, extents), "bytes", extents);
  const auto size = static_cast<int64_t>(file.size);
  ONNXCL_REQUIRE(offset >= 0 && offset <= size && length <= size - offset,
                 "its data lies past the end of its file, which is truncated or the wrong one");
  if (length == 0) return {dtype, std::move(extents)};
  if (IsFloat6(dtype)) return UnpackFloat6(file.data + offset, length, dtype, extents);
  const auto borrow = file.mapped ? Tensor::Mapped : Tensor::Borrow;
  return borrow(dtype, std::move(extents), file.data + offset, file.owner);
}

Tensor CopyBytes(const void* data, int64_t length, DType dtype, const Extents& extents) {
  ONNXCL_REQUIRE(dtype != DType::kString, "strings cannot be stored as raw bytes");
  RequireDataSize(length, RawSize(dtype, extents), "bytes", extents);
  if (IsFloat6(dtype)) return UnpackFloat6(data, length, dtype, extents);
  Tensor tensor(dtype, extents);
  if (length > 0) std::memcpy(tensor.mutable_data(), data, length);
  return tensor;
}

// Each number holds the bits of one element, or one byte of packed elements.
template <typename Numbers>
Tensor CopyNumbers(const Numbers& numbers, DType dtype, const Extents& extents) {
  const int width = std::max(Bits(dtype) / 8, 1);
  RequireDataSize(numbers.size(), ByteSize(dtype, ElementCount(extents)) / width, "values",
                  extents);
  Tensor tensor(dtype, extents);
  std::byte* next = tensor.mutable_data();
  for (const auto number : numbers) {
    std::memcpy(next, &number, width);
    next += width;
  }
  return tensor;
}

Tensor ReadTypedFields(const pb::TensorProto& proto, DType dtype, const Extents& extents) {
  switch (dtype) {
    case DType::kFloat32:
      return CopyNumbers(proto.float_data(), dtype, extents);
    case DType::kFloat64:
      return CopyNumbers(proto.double_data(), dtype, extents);
    case DType::kInt64:
      return CopyNumbers(proto.int64_data(), dtype, extents);
    case DType::kUInt32:
    case DType::kUInt64:
      return CopyNumbers(proto.uint64_data(), dtype, extents);
    case DType::kString: {
      RequireDataSize(proto.string_data_size(), ElementCount(extents), "strings", extents);
      Tensor tensor(dtype, extents);
      for (int i = 0; i < tensor.size(); ++i) tensor.mutable_string(i) = proto.string_data(i);
      return tensor;
    }
    default:
      return CopyNumbers(proto.int32_data(), dtype, extents);
  }
}

// Indices are flat positions, or one row of coordinates for each value.
int64_t SparsePosition(const Tensor& indices, int64_t row, const Tensor& dense) {
  const Extents extents = indices.rank() == 1 ? Extents{dense.size()} : dense.extents();
  int64_t position = 0;
  int64_t next = row * static_cast<int64_t>(extents.size());
  for (const int64_t extent : extents) {
    const int64_t index = indices.GetInt(next++);
    ONNXCL_REQUIRE(index >= 0 && index < extent, "a sparse tensor's index is out of range");
    position = position * extent + index;
  }
  return position;
}

}  // namespace

DType ReadDType(int number) {
  const std::optional<DType> dtype = DTypeFromOnnx(number);
  if (dtype) return *dtype;
  const bool has_name = pb::TensorProto::DataType_IsValid(number);
  Fail(ErrorKind::kUnsupported, "element type ",
       has_name ? pb::TensorProto::DataType_Name(number) : std::to_string(number),
       " is not supported");
}

Tensor TensorReader::ReadExternal(const pb::TensorProto& proto, DType dtype,
                                  Extents extents) const {
  ONNXCL_SUPPORTED(external_ != nullptr, "only a model's tensors can have external data");
  std::string location;
  int64_t offset = 0;
  int64_t length = RawSize(dtype, extents);
  for (const pb::StringStringEntryProto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() != "offset" && entry.key() != "length") continue;
    ONNXCL_REQUIRE(absl::SimpleAtoi(entry.value(), entry.key() == "offset" ? &offset : &length),
                   "the ", entry.key(), " of its external data is not a number");
  }
  // Some writers give 0 for a length that they leave open.
  if (length == 0) length = RawSize(dtype, extents);
  const Bytes& file = external_->Open(location);
  constexpr std::string_view kLfsPointer = "version https://git-lfs";
  ONNXCL_REQUIRE(!std::string_view(reinterpret_cast<const char*>(file.data), file.size)
                      .starts_with(kLfsPointer),
                 "the external weights file '", location,
                 "' is a Git LFS pointer: run `git lfs pull`");
  return BorrowRange(file, offset, length, dtype, std::move(extents));
}

Tensor TensorReader::Read(const pb::TensorProto& proto) const {
  const DType dtype = ReadDType(proto.data_type());
  Extents extents(proto.dims().begin(), proto.dims().end());
  CheckTensorLimits(dtype, extents, limits_);
  if (proto.data_location() == pb::TensorProto::EXTERNAL) {
    return ReadExternal(proto, dtype, std::move(extents));
  }
  if (proto.has_segment()) {
    const pb::TensorProto::Segment& place = proto.segment();
    ONNXCL_SUPPORTED(model_.data != nullptr && place.begin() >= 0 && place.end() >= place.begin(),
                     "tensors stored in segments are not supported");
    return BorrowRange(model_, place.begin(), place.end() - place.begin(), dtype,
                       std::move(extents));
  }
  if (proto.raw_data().empty()) return ReadTypedFields(proto, dtype, extents);
  return CopyBytes(proto.raw_data().data(), std::ssize(proto.raw_data()), dtype, extents);
}

Tensor TensorReader::Read(const pb::SparseTensorProto& proto) const {
  const Tensor values = Read(proto.values());
  ONNXCL_SUPPORTED(values.dtype() != DType::kString, "sparse strings are not supported");
  const Extents extents(proto.dims().begin(), proto.dims().end());
  CheckTensorLimits(values.dtype(), extents, limits_);
  Tensor dense(values.dtype(), extents);
  if (values.size() == 0) return dense;
  const Tensor indices = Read(proto.indices());
  ONNXCL_REQUIRE(indices.extents() == Extents{values.size()} ||
                     indices.extents() == (Extents{values.size(), dense.rank()}),
                 "a sparse tensor's indices do not match its values");
  for (int64_t i = 0; i < values.size(); ++i) {
    dense.SetBits(SparsePosition(indices, i, dense), values.GetBits(i));
  }
  return dense;
}

}  // namespace onnxcl::frontend
