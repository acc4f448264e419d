#include "runtime/bindings/onnxruntime/model_writer.h"

#include "onnxcl_schema.pb.h"

namespace onnxcl::provider {
namespace {

constexpr size_t kMostInlineBytes = 1024;

void Require(bool condition) {
  if (!condition) throw Ort::Exception("a node cannot be written as ONNX", ORT_NOT_IMPLEMENTED);
}

template <typename T>
T Scalar(Ort::ConstOpAttr attribute) {
  T value{};
  Ort::ThrowOnError(attribute.GetValue(value));
  return value;
}

template <typename T, typename Field>
void CopyList(Ort::ConstOpAttr attribute, Field& field) {
  std::vector<T> values;
  Ort::ThrowOnError(attribute.GetValueArray(values));
  field.Add(values.begin(), values.end());
}

class Writer {
 public:
  explicit Writer(bool allow_float64) : allow_float64_(allow_float64) {}

  WrittenModel& result() { return result_; }

  void Declare(Ort::ConstValueInfo value, bool with_shape, pb::ValueInfoProto& proto) const {
    proto.set_name(value.GetName());
    if (const Ort::ConstTypeInfo type = value.TypeInfo(); type != nullptr) {
      WriteType(type, with_shape, *proto.mutable_type());
    }
  }

  void WriteConstant(Ort::ConstValueInfo value, bool is_passed, pb::TensorProto& proto) {
    Ort::ConstValue tensor;
    Ort::ThrowOnError(value.GetInitializer(tensor));
    Require(tensor != nullptr);
    proto.set_name(value.GetName());
    const std::string_view bytes = Describe(tensor, proto);
    if (bytes.size() <= kMostInlineBytes) return proto.set_raw_data(std::string(bytes));
    proto.set_data_location(pb::TensorProto::EXTERNAL);
    pb::StringStringEntryProto& location = *proto.add_external_data();
    location.set_key("location");
    location.set_value(std::to_string(result_.weights.size()));
    result_.weights.push_back({is_passed ? proto.name() : "", bytes});
  }

  // An empty `name` keeps the node's own.
  void WriteNode(Ort::ConstNode node, const std::string& name, pb::NodeProto& proto) {
    proto.set_name(name.empty() ? node.GetName() : name);
    proto.set_domain(node.GetDomain());
    proto.set_op_type(node.GetOperatorType());
    for (const auto& value : node.GetInputs()) proto.add_input(CheckedName(value));
    for (const auto& value : node.GetOutputs()) proto.add_output(CheckedName(value));
    const bool use_output = proto.name().empty() && proto.output_size() > 0;
    result_.node_names.insert(use_output ? proto.output(0) : proto.name());
    for (const Ort::ConstOpAttr& attribute : node.GetAttributes()) {
      if (attribute.GetType() != ORT_OP_ATTR_GRAPH)
        WriteAttribute(attribute, *proto.add_attribute());
    }
    for (const auto& [attribute_name, graph] : node.GetSubgraphs()) {
      pb::AttributeProto& attribute = *proto.add_attribute();
      attribute.set_name(attribute_name);
      attribute.set_type(pb::AttributeProto::GRAPH);
      WriteNestedGraph(graph, name, *attribute.mutable_g());
    }
  }

 private:
  // Past these, onnxruntime's numbers are not ONNX's.
  int ElementType(ONNXTensorElementDataType type) const {
    Require(type <= ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT4E2M1 && onnxcl_dtype_name(type) != nullptr);
    // onnxcl would use the host for these too, and more slowly.
    Require(type != ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
    Require(type != ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE || allow_float64_);
    return type;
  }

  void WriteType(Ort::ConstTypeInfo type, bool with_shape, pb::TypeProto& proto) const {
    if (type.GetONNXType() == ONNX_TYPE_SEQUENCE) {
      return WriteType(type.GetSequenceTypeInfo().GetSequenceElementType().GetConst(), with_shape,
                       *proto.mutable_sequence_type()->mutable_elem_type());
    }
    if (type.GetONNXType() == ONNX_TYPE_OPTIONAL) {
      return WriteType(type.GetOptionalTypeInfo().GetOptionalElementType().GetConst(), with_shape,
                       *proto.mutable_optional_type()->mutable_elem_type());
    }
    Require(type.GetONNXType() == ONNX_TYPE_TENSOR);
    const auto tensor = type.GetTensorTypeAndShapeInfo();
    proto.mutable_tensor_type()->set_elem_type(ElementType(tensor.GetElementType()));
    if (!with_shape || !tensor.HasShape()) return;
    pb::TensorShapeProto& shape = *proto.mutable_tensor_type()->mutable_shape();
    const std::vector<int64_t> sizes = tensor.GetShape();
    const std::vector<const char*> names = tensor.GetSymbolicDimensions();
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      auto& dim = *shape.add_dim();
      if (sizes[axis] >= 0) {
        dim.set_dim_value(sizes[axis]);
      } else if (names[axis] != nullptr) {
        dim.set_dim_param(names[axis]);
      }
    }
  }

  std::string CheckedName(Ort::ConstValueInfo value) const {
    if (value == nullptr) return "";
    pb::ValueInfoProto proto;
    Declare(value, false, proto);
    Require(proto.has_type());
    return proto.name();
  }

  // Writes all but the elements, which it gives.
  std::string_view Describe(Ort::ConstValue tensor, pb::TensorProto& proto) const {
    const auto type = tensor.GetTensorTypeAndShapeInfo();
    proto.set_data_type(ElementType(type.GetElementType()));
    for (const int64_t size : type.GetShape()) proto.add_dims(size);
    return {static_cast<const char*>(tensor.GetTensorRawData()), tensor.GetTensorSizeInBytes()};
  }

  void WriteAttribute(Ort::ConstOpAttr attribute, pb::AttributeProto& proto) const {
    using Proto = pb::AttributeProto;
    proto.set_name(attribute.GetName());
    switch (attribute.GetType()) {
      case ORT_OP_ATTR_INT:
        proto.set_type(Proto::INT);
        return proto.set_i(Scalar<int64_t>(attribute));
      case ORT_OP_ATTR_FLOAT:
        proto.set_type(Proto::FLOAT);
        return proto.set_f(Scalar<float>(attribute));
      case ORT_OP_ATTR_STRING:
        proto.set_type(Proto::STRING);
        return proto.set_s(Scalar<std::string>(attribute));
      case ORT_OP_ATTR_INTS:
        proto.set_type(Proto::INTS);
        return CopyList<int64_t>(attribute, *proto.mutable_ints());
      case ORT_OP_ATTR_FLOATS:
        proto.set_type(Proto::FLOATS);
        return CopyList<float>(attribute, *proto.mutable_floats());
      case ORT_OP_ATTR_STRINGS:
        proto.set_type(Proto::STRINGS);
        return CopyList<std::string>(attribute, *proto.mutable_strings());
      default:
        Require(attribute.GetType() == ORT_OP_ATTR_TENSOR);
        Ort::Value tensor;
        Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(tensor));
        proto.set_type(Proto::TENSOR);
        const std::string_view bytes = Describe(tensor.GetConst(), *proto.mutable_t());
        proto.mutable_t()->set_raw_data(std::string(bytes));
    }
  }

  void WriteNestedGraph(Ort::ConstGraph graph, const std::string& name, pb::GraphProto& proto) {
    for (const auto& value : graph.GetInputs()) Declare(value, true, *proto.add_input());
    for (const auto& value : graph.GetOutputs()) Declare(value, true, *proto.add_output());
    for (const auto& value : graph.GetInitializers()) {
      WriteConstant(value, false, *proto.add_initializer());
    }
    for (const auto& node : graph.GetNodes()) WriteNode(node, name, *proto.add_node());
  }

  bool allow_float64_;
  WrittenModel result_;
};

}  // namespace

void WrittenModel::ServeWeights(Options& options) const {
  const auto read = [](void* self, const char* location, onnxcl_external_data* result) {
    const Weight& weight = static_cast<const WrittenModel*>(self)->weights.at(std::stoul(location));
    result->data = weight.bytes.data();
    result->size = static_cast<int64_t>(weight.bytes.size());
    result->release = [](void*) {};
    return onnxcl_status{ONNXCL_OK};
  };
  options.SetExternalData(read, const_cast<WrittenModel*>(this));
}

WrittenModel WriteModel(Ort::ConstGraph graph, const Nodes& nodes, const Values& outputs,
                        const WriterOptions& options) {
  Writer writer(/*allow_float64=*/true);
  pb::ModelProto model;
  model.set_ir_version(graph.GetOnnxIRVersion());
  for (const Ort::OperatorSet& opset : graph.GetOperatorSets()) {
    pb::OperatorSetIdProto& imported = *model.add_opset_import();
    imported.set_domain(opset.domain);
    imported.set_version(opset.version);
  }

  pb::GraphProto& proto = *model.mutable_graph();
  std::set<std::string> defined;
  for (size_t position = 0; position < nodes.size(); ++position) {
    const Ort::ConstNode& node = nodes[position];
    for (const Ort::ConstValueInfo& value : ReadsOf(node)) {
      const std::string name = value.GetName();
      if (!defined.insert(name).second) continue;
      if (value.IsConstantInitializer()) {
        writer.WriteConstant(value, !value.IsFromOuterScope(), *proto.add_initializer());
      } else {
        writer.Declare(value, options.has_shape(name), *proto.add_input());
        writer.result().inputs.push_back(name);
      }
    }
    writer.WriteNode(node, options.number_nodes ? std::to_string(position) : "", *proto.add_node());
    for (const auto& value : Present(node.GetOutputs())) defined.insert(value.GetName());
  }
  for (const Ort::ConstValueInfo& value : outputs) {
    writer.Declare(value, options.has_shape(value.GetName()), *proto.add_output());
  }
  writer.result().bytes = model.SerializeAsString();
  return std::move(writer.result());
}

bool CanWrite(Ort::ConstNode node, bool allow_float64) {
  try {
    pb::NodeProto proto;
    Writer(allow_float64).WriteNode(node, "", proto);
    return true;
  } catch (const Ort::Exception&) {
    return false;
  }
}

}  // namespace onnxcl::provider
