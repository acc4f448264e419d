#include <cstring>

#include "runtime/bindings/c/caller_memory.h"
#include "runtime/bindings/c/handles.h"
#include "runtime/bindings/c/status.h"
#include "runtime/executor/cache_version.h"
#include "runtime/executor/shared_tensor.h"

namespace onnxcl::c_api {
namespace {

Extents ToExtents(const int64_t* shape, size_t rank) {
  if (rank == 0) return {};
  // A value belongs to no model, whose own max_rank applies when it runs.
  constexpr size_t kMostAxes = 64;
  CheckArgument(rank <= kMostAxes, "rank ", rank, " is above the limit of ", kMostAxes);
  Extents extents(NotNull(shape, "shape"), shape + rank);
  for (const int64_t extent : extents) {
    CheckArgument(extent >= 0, "the shape ", FormatExtents(extents), " has a negative size");
  }
  return extents;
}

DType ToNumericType(onnxcl_dtype number) {
  const std::optional<DType> dtype = DTypeFromOnnx(number);
  if (!dtype) Fail(ErrorKind::kInvalidInput, number, " is not an element type");
  CheckArgument(*dtype != DType::kString, "use onnxcl_tensor_create_strings for strings");
  return *dtype;
}

void CheckElements(DType dtype, const Extents& extents, const void* data, size_t bytes) {
  const int64_t needed = ByteSize(dtype, ElementCount(extents));
  CheckArgument(bytes == needed, "a ", Name(dtype), " tensor of shape ", FormatExtents(extents),
                " has ", needed, " bytes, not ", bytes);
  if (bytes > 0) NotNull(data, "data");
}

// Null if the value is not a tensor.
const Tensor* AsTensor(const onnxcl_value* value) {
  const bool is_tensor = value != nullptr && value->datum.kind == Datum::Kind::kTensor;
  return is_tensor ? &value->datum.tensor : nullptr;
}

onnxcl_value* MakeStrings(const Extents& extents, const char* const* strings, const size_t* lengths,
                          size_t count) {
  CheckArgument(count == ElementCount(extents), "the shape ", FormatExtents(extents),
                " does not hold ", count, " strings");
  Tensor tensor(DType::kString, extents);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const char* text = NotNull(NotNull(strings, "strings")[i], "a string");
    tensor.mutable_string(i).assign(text, lengths != nullptr ? lengths[i] : std::strlen(text));
  }
  return new onnxcl_value{.datum = tensor};
}

onnxcl_value* MakeSequence(const onnxcl_value* const* tensors, size_t count) {
  std::shared_ptr<ocl::Device> device;
  std::vector<Tensor> items;
  for (size_t i = 0; i < count; ++i) {
    const Tensor* item = AsTensor(NotNull(tensors, "tensors")[i]);
    if (item == nullptr) Fail(ErrorKind::kInvalidInput, "item ", i, " is not a tensor");
    CheckArgument(items.empty() || item->dtype() == items[0].dtype(),
                  "the tensors of a sequence must have one type");
    if (item->on_device()) {
      CheckArgument(device == nullptr || device == tensors[i]->device,
                    "the tensors of a sequence must be on one device");
      device = tensors[i]->device;
    }
    items.push_back(*item);
  }
  return new onnxcl_value{device, Datum(std::move(items))};
}

}  // namespace

const Datum& Accept(const ocl::Device* device, const onnxcl_value* value) {
  const std::shared_ptr<ocl::Device>& own = NotNull(value, "value")->device;
  CheckArgument(
      own == nullptr || (device != nullptr && own->context_handle() == device->context_handle()),
      "the tensor is in another OpenCL context; load both models on one onnxcl_device");
  return value->datum;
}

Tensor BufferFor(const Datum& datum, void* buffer, size_t capacity) {
  const Tensor& tensor = datum.tensor;
  CheckArgument(datum.kind == Datum::Kind::kTensor && tensor.dtype() != DType::kString,
                "the value is not a numeric tensor");
  CheckArgument(capacity >= tensor.byte_size(), "the tensor has ", tensor.byte_size(),
                " bytes, but the buffer holds ", capacity);
  if (tensor.size() > 0) NotNull(buffer, "buffer");
  return Tensor::Borrow(tensor.dtype(), tensor.extents(), buffer, nullptr);
}

}  // namespace onnxcl::c_api

using onnxcl::Datum;
using onnxcl::DType;
using onnxcl::Extents;
using onnxcl::Tensor;
using onnxcl::c_api::AsTensor;
using onnxcl::c_api::CheckArgument;
using onnxcl::c_api::CheckElements;
using onnxcl::c_api::Create;
using onnxcl::c_api::NotNull;
using onnxcl::c_api::ToExtents;
using onnxcl::c_api::ToNumericType;

const char* onnxcl_dtype_name(onnxcl_dtype dtype) {
  const std::optional<DType> known = onnxcl::DTypeFromOnnx(dtype);
  return known ? Name(*known) : nullptr;
}

onnxcl_status onnxcl_tensor_create(onnxcl_dtype dtype, const int64_t* shape, size_t rank,
                                   const void* data, size_t bytes, onnxcl_value** value) {
  return Create(value, [&] {
    const DType type = ToNumericType(dtype);
    const Extents extents = ToExtents(shape, rank);
    CheckElements(type, extents, data, bytes);
    Tensor tensor(type, extents);
    if (bytes > 0) std::memcpy(tensor.mutable_data(), data, bytes);
    return new onnxcl_value{.datum = tensor};
  });
}

onnxcl_status onnxcl_tensor_wrap(onnxcl_dtype dtype, const int64_t* shape, size_t rank,
                                 const void* data, size_t bytes, onnxcl_release_fn release,
                                 void* release_data, onnxcl_value** value) {
  onnxcl::c_api::PendingRelease pending(release, release_data);
  return Create(value, [&] {
    const DType type = ToNumericType(dtype);
    const Extents extents = ToExtents(shape, rank);
    CheckElements(type, extents, data, bytes);
    return new onnxcl_value{.datum = Tensor::Borrow(type, extents, data, pending.TakeOwner())};
  });
}

onnxcl_status onnxcl_tensor_wrap_cl_mem(const onnxcl_device* device, onnxcl_dtype dtype,
                                        const int64_t* shape, size_t rank, void* memory,
                                        onnxcl_value** value) {
  return Create(value, [&] {
    const DType type = ToNumericType(dtype);
    const Extents extents = ToExtents(shape, rank);
    CheckArgument(NotNull(device, "device")->device != nullptr, "the reference has no cl_mem");
    const auto buffer = onnxcl::ocl::WrapBuffer(*device->device, NotNull(memory, "memory"),
                                                ByteSize(type, onnxcl::ElementCount(extents)));
    return new onnxcl_value{device->device, Tensor::OnDevice(type, extents, buffer)};
  });
}

onnxcl_status onnxcl_tensor_create_shared(const onnxcl_device* device, onnxcl_dtype dtype,
                                          const int64_t* shape, size_t rank, onnxcl_value** value) {
  return Create(value, [&] {
    const DType type = ToNumericType(dtype);
    const Extents extents = ToExtents(shape, rank);
    const auto& opened = NotNull(device, "device")->device;
    return new onnxcl_value{opened, opened != nullptr
                                        ? onnxcl::executor::NewSharedTensor(opened, type, extents)
                                        : Tensor(type, extents)};
  });
}

onnxcl_status onnxcl_tensor_create_strings(const int64_t* shape, size_t rank,
                                           const char* const* strings, const size_t* lengths,
                                           size_t count, onnxcl_value** value) {
  return Create(value, [&] {
    return onnxcl::c_api::MakeStrings(ToExtents(shape, rank), strings, lengths, count);
  });
}

onnxcl_status onnxcl_sequence_create(const onnxcl_value* const* tensors, size_t count,
                                     onnxcl_value** value) {
  return Create(value, [&] { return onnxcl::c_api::MakeSequence(tensors, count); });
}

onnxcl_status onnxcl_none_create(onnxcl_value** value) {
  return Create(value, [] { return new onnxcl_value; });
}

void onnxcl_value_release(onnxcl_value* value) { delete value; }

int32_t onnxcl_value_kind(const onnxcl_value* value) {
  if (value == nullptr || value->datum.kind == Datum::Kind::kNone) return ONNXCL_VALUE_NONE;
  return value->datum.kind == Datum::Kind::kTensor ? ONNXCL_VALUE_TENSOR : ONNXCL_VALUE_SEQUENCE;
}

onnxcl_dtype onnxcl_tensor_dtype(const onnxcl_value* value) {
  const Tensor* tensor = AsTensor(value);
  return tensor != nullptr ? static_cast<onnxcl_dtype>(tensor->dtype()) : 0;
}

size_t onnxcl_tensor_rank(const onnxcl_value* value) {
  const Tensor* tensor = AsTensor(value);
  return tensor != nullptr ? tensor->rank() : 0;
}

const int64_t* onnxcl_tensor_shape(const onnxcl_value* value) {
  const Tensor* tensor = AsTensor(value);
  return tensor != nullptr ? tensor->extents().data() : nullptr;
}

size_t onnxcl_tensor_element_count(const onnxcl_value* value) {
  const Tensor* tensor = AsTensor(value);
  return tensor != nullptr ? tensor->size() : 0;
}

size_t onnxcl_tensor_byte_size(const onnxcl_value* value) {
  const Tensor* tensor = AsTensor(value);
  return tensor != nullptr ? tensor->byte_size() : 0;
}

int32_t onnxcl_tensor_on_device(const onnxcl_value* value) {
  const Tensor* tensor = AsTensor(value);
  return tensor != nullptr && tensor->on_device() ? 1 : 0;
}

const void* onnxcl_tensor_data(const onnxcl_value* value) {
  const Tensor* tensor = AsTensor(value);
  if (tensor == nullptr || tensor->dtype() == DType::kString) return nullptr;
  return tensor->on_device() ? onnxcl::executor::SharedAddress(*tensor) : tensor->data();
}

void* onnxcl_tensor_cl_mem(const onnxcl_value* value) {
  const Tensor* tensor = AsTensor(value);
  if (tensor == nullptr || !tensor->on_device()) return nullptr;
  void* handle = nullptr;
  onnxcl::c_api::Guard([&] { handle = onnxcl::executor::DenseHandle(*value->device, *tensor); });
  return handle;
}

const char* onnxcl_tensor_string(const onnxcl_value* value, size_t index, size_t* length) {
  if (length != nullptr) *length = 0;
  const Tensor* tensor = AsTensor(value);
  if (tensor == nullptr || tensor->dtype() != DType::kString || index >= tensor->size()) {
    return nullptr;
  }
  const std::string& text = tensor->string(static_cast<int64_t>(index));
  if (length != nullptr) *length = text.size();
  return text.c_str();
}

size_t onnxcl_sequence_length(const onnxcl_value* value) {
  return value != nullptr ? value->datum.items.size() : 0;
}

onnxcl_status onnxcl_sequence_get(const onnxcl_value* value, size_t index, onnxcl_value** tensor) {
  return Create(tensor, [&] {
    const std::vector<Tensor>& items = NotNull(value, "value")->datum.items;
    CheckArgument(index < items.size(), "no item ", index, " in a sequence of ", items.size());
    return new onnxcl_value{items[index].on_device() ? value->device : nullptr, items[index]};
  });
}
