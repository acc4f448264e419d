#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runtime/base/dtype.h"
#include "runtime/base/span.h"

namespace onnxcl {

// What a device tensor's elements lie in. Only the backend that made it knows more.
class DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;
};

using Extents = std::vector<int64_t>;

// Throws on a negative extent, or a product too large to be a size in bits.
int64_t ElementCount(Span<int64_t> extents);
// "1x3x224x224", or "scalar".
std::string FormatExtents(Span<int64_t> extents);

// A dense row-major array, in host memory or in a device buffer. Copies share the elements.
class Tensor {
 public:
  Tensor() = default;
  // Zeroed host memory, or empty strings.
  Tensor(DType dtype, Extents extents);
  // Host memory that `owner` keeps alive (null if the caller does). It need not be aligned.
  static Tensor Borrow(DType dtype, Extents extents, const void* data,
                       std::shared_ptr<const void> owner);
  // As Borrow, for a read-only file mapping, whose pages may be dropped once they are uploaded.
  static Tensor Mapped(DType dtype, Extents extents, const void* data,
                       std::shared_ptr<const void> owner);
  static Tensor OnDevice(DType dtype, Extents extents, std::shared_ptr<DeviceMemory> memory);
  static Tensor FromInts(DType dtype, Extents extents, Span<int64_t> values);
  static Tensor FromDoubles(DType dtype, Extents extents, Span<double> values);

  DType dtype() const { return dtype_; }
  const Extents& extents() const { return extents_ != nullptr ? *extents_ : NoElements(); }
  int rank() const { return static_cast<int>(extents().size()); }
  int64_t size() const { return size_; }
  int64_t byte_size() const { return ByteSize(dtype_, size_); }
  Tensor Reshaped(Extents extents) const;
  // The same bytes, or the first of them, as another numeric type.
  Tensor Reinterpreted(DType dtype, Extents extents) const;

  bool on_device() const { return memory_ != nullptr; }
  const std::shared_ptr<DeviceMemory>& buffer() const { return memory_; }

  // Names the bytes of one of a model's large constants, the same in each load; otherwise 0.
  int64_t weight_id() const { return weight_id_; }
  void set_weight_id(int64_t id) { weight_id_ = id; }

  // The rest needs a host tensor. Write only to memory that is neither shared nor mapped.
  bool is_mapped() const { return mapped_; }
  const std::byte* data() const { return data_; }
  std::byte* mutable_data() { return data_; }
  const std::string& string(int64_t index) const;
  std::string& mutable_string(int64_t index);

  // Access by flat index for any numeric type. Integers wrap, and uint64 passes through int64
  // unchanged; a float becomes an integer by truncation, saturating, with NaN as 0.
  double GetDouble(int64_t index) const;
  int64_t GetInt(int64_t index) const;
  void SetDouble(int64_t index, double value);
  void SetInt(int64_t index, int64_t value);
  // The stored bits of an element.
  uint64_t GetBits(int64_t index) const;
  void SetBits(int64_t index, uint64_t bits);
  std::vector<int64_t> ToInts() const;
  std::vector<double> ToDoubles() const;

 private:
  static const Extents& NoElements();
  void SetExtents(Extents extents);

  DType dtype_ = DType::kFloat32;
  bool mapped_ = false;
  // Shared, as a decoder's token copies hundreds of tensors.
  std::shared_ptr<const Extents> extents_;
  int64_t size_ = 0;
  int64_t weight_id_ = 0;
  std::byte* data_ = nullptr;
  std::shared_ptr<const void> owner_;
  std::shared_ptr<DeviceMemory> memory_;
};

// What a model takes or gives. An optional is its content, or kNone.
struct Datum {
  enum class Kind { kNone, kTensor, kSequence };

  Datum() = default;
  Datum(Tensor value) : kind(Kind::kTensor), tensor(std::move(value)) {}
  explicit Datum(std::vector<Tensor> values) : kind(Kind::kSequence), items(std::move(values)) {}

  Kind kind = Kind::kNone;
  Tensor tensor;
  std::vector<Tensor> items;
};

// A tensor's tensor, a sequence's items, or nothing.
inline absl::Span<Tensor> TensorsOf(Datum& datum) {
  if (datum.kind == Datum::Kind::kTensor) return {&datum.tensor, 1};
  return absl::MakeSpan(datum.items);
}
inline Span<Tensor> TensorsOf(const Datum& datum) { return TensorsOf(const_cast<Datum&>(datum)); }

// Truncates, saturating to the range of the integer type `dtype`; NaN gives 0.
int64_t SaturateToInteger(double value, DType dtype);

}  // namespace onnxcl
