#include "frontend/import/value_info.h"

#include "frontend/import/tensor_reader.h"
#include "runtime/base/error.h"

namespace onnxcl::frontend {

ValueInfo ReadValueInfo(const pb::ValueInfoProto& proto) {
  ValueInfo info{.name = proto.name()};
  const pb::TypeProto* type = &proto.type();
  info.is_optional = type->has_optional_type();
  if (info.is_optional) type = &type->optional_type().elem_type();
  info.is_sequence = type->has_sequence_type();
  if (info.is_sequence) type = &type->sequence_type().elem_type();
  if (type->value_case() == pb::TypeProto::VALUE_NOT_SET) return info;
  ONNXCL_SUPPORTED(!type->has_map_type(),
                   "maps are supported only as the output of a ZipMap; export the model with "
                   "tensors as its inputs");
  ONNXCL_SUPPORTED(type->has_tensor_type(),
                   "only tensors, sequences of tensors and optionals of these are supported");

  const pb::TypeProto::Tensor& tensor = type->tensor_type();
  if (tensor.elem_type() != pb::TensorProto::UNDEFINED) info.dtype = ReadDType(tensor.elem_type());
  if (!tensor.has_shape()) return info;
  info.shape.emplace();
  for (const pb::TensorShapeProto::Dimension& dim : tensor.shape().dim()) {
    const bool is_fixed = dim.has_dim_value() && dim.dim_value() >= 0;
    info.shape->push_back({is_fixed ? dim.dim_value() : -1, dim.dim_param()});
  }
  return info;
}

ValueInfo MapsAsMatrix(const std::string& name, const Tensor& keys) {
  return {.name = name, .shape = std::vector<DeclaredDim>{{}, {keys.size()}}, .map_keys = keys};
}

}  // namespace onnxcl::frontend
