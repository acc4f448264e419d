#include "frontend/onnx_data.h"

#include <climits>
#include <map>

#include "frontend/host_ops/host_ops.h"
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

// The value of an output with map_keys.
struct Maps {
  const Tensor& keys;
  const Tensor& rows;
};

Tensor ReadMaps(const pb::SequenceProto& proto, const Tensor& keys) {
  Tensor rows(DType::kFloat32, {proto.map_values_size(), keys.size()});
  int64_t next = 0;
  for (const pb::MapProto& map : proto.map_values()) {
    const std::vector<Tensor> values = ReadSequence(map.values()).items;
    std::vector<std::string> names(map.string_keys().begin(), map.string_keys().end());
    for (const int64_t key : map.keys()) names.push_back(absl::StrCat(key));
    std::map<std::string, double> entries;
    for (size_t i = 0; i < names.size() && i < values.size(); ++i) {
      if (values[i].size() == 1) entries[names[i]] = values[i].GetDouble(0);
    }
    for (int64_t column = 0; column < keys.size(); ++column) {
      const std::string key = ElementKey(keys, column);
      ONNXCL_REQUIRE(entries.contains(key), "a map has no number for the key ", key);
      rows.SetDouble(next++, entries[key]);
    }
  }
  return rows;
}

void Write(const Tensor& tensor, pb::TensorProto& proto) {
  ONNXCL_ASSERT(!tensor.on_device());
  proto.set_data_type(static_cast<int>(tensor.dtype()));
  for (const int64_t extent : tensor.extents()) proto.add_dims(extent);
  if (tensor.dtype() == DType::kString) {
    for (int64_t i = 0; i < tensor.size(); ++i) proto.add_string_data(tensor.string(i));
  } else if (IsFloat6(tensor.dtype())) {
    for (int64_t i = 0; i < tensor.size(); ++i)
      proto.add_int32_data(static_cast<int>(tensor.GetBits(i)));
  } else if (tensor.size() > 0) {
    proto.set_raw_data(tensor.data(), tensor.byte_size());
  }
}

void Write(const std::vector<Tensor>& items, pb::SequenceProto& proto) {
  proto.set_elem_type(pb::SequenceProto::TENSOR);
  for (const Tensor& item : items) Write(item, *proto.add_tensor_values());
}

void Write(const Maps& maps, pb::SequenceProto& proto) {
  const Tensor& keys = maps.keys;
  proto.set_elem_type(pb::SequenceProto::MAP);
  for (int64_t first = 0; first + keys.size() <= maps.rows.size(); first += keys.size()) {
    pb::MapProto& map = *proto.add_map_values();
    map.set_key_type(static_cast<int>(keys.dtype()));
    std::vector<Tensor> values;
    for (int64_t column = 0; column < keys.size(); ++column) {
      keys.dtype() == DType::kString ? map.add_string_keys(keys.string(column))
                                     : map.add_keys(keys.GetInt(column));
      values.push_back(
          Tensor::FromDoubles(DType::kFloat32, {}, {maps.rows.GetDouble(first + column)}));
    }
    Write(values, *map.mutable_values());
  }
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
    if (info.map_keys)
      return ReadMaps(Parse<pb::SequenceProto>(bytes, "SequenceProto"), *info.map_keys);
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
  if (info.map_keys)
    return Serialize<pb::SequenceProto>(Maps{*info.map_keys, datum.tensor}, info.name);
  if (info.is_optional || datum.kind == Datum::Kind::kNone) {
    return Serialize<pb::OptionalProto>(datum, info.name);
  }
  if (datum.kind == Datum::Kind::kSequence) {
    return Serialize<pb::SequenceProto>(datum.items, info.name);
  }
  return Serialize<pb::TensorProto>(datum.tensor, info.name);
}

}  // namespace onnxcl::frontend
