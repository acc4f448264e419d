#include "frontend/onnx_data.h"

#include <climits>

#include "frontend/import/tensor_reader.h"
#include "runtime/base/error.h"

namespace onnxcl::frontend {
namespace {

template <typename Message>
Message Parse(const Bytes& bytes, const char* what) {
  Message message;
  ONNXCL_REQUIRE(
      bytes.size <= INT_MAX && message.ParseFromArray(bytes.data, static_cast<int>(bytes.size)),
      "cannot parse it as an ONNX ", what);
  return message;
}

Datum ReadSequence(const pb::SequenceProto& proto) {
  ONNXCL_SUPPORTED(proto.sparse_tensor_values().empty() && proto.sequence_values().empty() &&
                       proto.map_values().empty() && proto.optional_values().empty(),
                   "only sequences of tensors are supported");
  std::vector<Tensor> items;
  for (const pb::TensorProto& item : proto.tensor_values()) {
    items.push_back(TensorReader().Read(item));
  }
  return Datum(std::move(items));
}

Datum ReadOptional(const pb::OptionalProto& proto) {
  ONNXCL_SUPPORTED(
      !proto.has_sparse_tensor_value() && !proto.has_map_value() && !proto.has_optional_value(),
      "only optional tensors and sequences are supported");
  if (proto.has_tensor_value()) return TensorReader().Read(proto.tensor_value());
  return proto.has_sequence_value() ? ReadSequence(proto.sequence_value()) : Datum();
}

void Write(const Tensor& tensor, pb::TensorProto& proto) {
  ONNXCL_ASSERT(!tensor.on_device());
  proto.set_data_type(static_cast<int>(tensor.dtype()));
  for (const int64_t extent : tensor.extents()) proto.add_dims(extent);
  if (tensor.dtype() == DType::kString) {
    for (int64_t i = 0; i < tensor.size(); ++i) proto.add_string_data(tensor.string(i));
  } else if (tensor.size() > 0) {
    proto.set_raw_data(tensor.data(), tensor.byte_size());
  }
}

void Write(const std::vector<Tensor>& items, pb::SequenceProto& proto) {
  proto.set_elem_type(pb::SequenceProto::TENSOR);
  for (const Tensor& item : items) Write(item, *proto.add_tensor_values());
}

void Write(const Datum& datum, pb::OptionalProto& proto) {
  if (datum.kind == Datum::Kind::kTensor) {
    proto.set_elem_type(pb::OptionalProto::TENSOR);
    Write(datum.tensor, *proto.mutable_tensor_value());
  } else if (datum.kind == Datum::Kind::kSequence) {
    proto.set_elem_type(pb::OptionalProto::SEQUENCE);
    Write(datum.items, *proto.mutable_sequence_value());
  }
}

template <typename Message, typename Content>
std::string Serialize(const Content& content, const std::string& name) {
  Message message;
  message.set_name(name);
  Write(content, message);
  if (message.ByteSizeLong() > INT_MAX) {
    Fail(ErrorKind::kLimit, "'", name, "' is larger than the 2 GiB that a .pb file can hold");
  }
  return message.SerializeAsString();
}

}  // namespace

Datum ParseDatum(const Bytes& bytes, const ValueInfo& info) {
  try {
    if (info.is_optional) return ReadOptional(Parse<pb::OptionalProto>(bytes, "OptionalProto"));
    if (info.is_sequence) return ReadSequence(Parse<pb::SequenceProto>(bytes, "SequenceProto"));
    const auto proto = Parse<pb::TensorProto>(bytes, "TensorProto");
    ONNXCL_REQUIRE(proto.has_data_type(), "cannot parse it as an ONNX TensorProto");
    return TensorReader().Read(proto);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kInvalidModel) throw;
    throw Error(ErrorKind::kInvalidInput, error.what());
  }
}

std::string SerializeDatum(const Datum& datum, const ValueInfo& info) {
  if (info.is_optional || datum.kind == Datum::Kind::kNone) {
    return Serialize<pb::OptionalProto>(datum, info.name);
  }
  if (datum.kind == Datum::Kind::kSequence) {
    return Serialize<pb::SequenceProto>(datum.items, info.name);
  }
  return Serialize<pb::TensorProto>(datum.tensor, info.name);
}

}  // namespace onnxcl::frontend
