#include "frontend/import/last_position.h"

#include <algorithm>
#include <limits>
#include <string>
#include <vector>

#include "runtime/base/error.h"

namespace onnxcl::frontend {
namespace {

// From here on, Slice and TopK take their numbers as inputs.
constexpr int kLeastOpset = 10;

// In the nodes of the graph and of those nested in it.
void Rename(pb::GraphProto& graph, const std::string& from, const std::string& to) {
  for (pb::NodeProto& node : *graph.mutable_node()) {
    std::replace(node.mutable_input()->begin(), node.mutable_input()->end(), from, to);
    std::replace(node.mutable_output()->begin(), node.mutable_output()->end(), from, to);
    for (pb::AttributeProto& attribute : *node.mutable_attribute()) {
      if (!attribute.has_g()) continue;
      Rename(*attribute.mutable_g(), from, to);
      for (pb::ValueInfoProto& output : *attribute.mutable_g()->mutable_output()) {
        if (output.name() == from) output.set_name(to);
      }
    }
  }
}

std::string AddNumber(pb::GraphProto& graph, const std::string& name, int64_t number) {
  pb::TensorProto& tensor = *graph.add_initializer();
  tensor.set_name(name);
  tensor.set_data_type(pb::TensorProto::INT64);
  tensor.add_dims(1);
  tensor.add_int64_data(number);
  return name;
}

void AddNode(pb::GraphProto& graph, const char* op_type, const std::vector<std::string>& inputs,
             const std::vector<std::string>& outputs) {
  pb::NodeProto& node = *graph.add_node();
  node.set_op_type(op_type);
  for (const std::string& input : inputs) node.add_input(input);
  for (const std::string& output : outputs) node.add_output(output);
}

void SetExtent(pb::ValueInfoProto& value, int from_end, int64_t extent) {
  if (!value.type().tensor_type().has_shape()) return;
  auto& shape = *value.mutable_type()->mutable_tensor_type()->mutable_shape();
  shape.mutable_dim(shape.dim_size() - from_end)->set_dim_value(extent);
}

void KeepLastPosition(pb::GraphProto& graph, const std::string& name, int64_t top_k) {
  auto& outputs = *graph.mutable_output();
  const auto output = std::find_if(outputs.begin(), outputs.end(),
                                   [&](const auto& value) { return value.name() == name; });
  if (output == outputs.end()) {
    Fail(ErrorKind::kInvalidInput, "last_position: the model has no output '", name, "'");
  }
  const auto& type = output->type().tensor_type();
  if (!output->type().has_tensor_type() || (type.has_shape() && type.shape().dim_size() < 3)) {
    Fail(ErrorKind::kInvalidInput, "last_position: output '", name,
         "' is not a tensor of [batch, positions, classes]");
  }
  const std::string whole = name + " (all positions)";
  Rename(graph, name, whole);
  const std::string last = top_k > 0 ? name + " (last position)" : name;
  AddNode(graph, "Slice",
          {whole, AddNumber(graph, name + " (start)", -1),
           AddNumber(graph, name + " (end)", std::numeric_limits<int64_t>::max()),
           AddNumber(graph, name + " (axis)", -2)},
          {last});
  SetExtent(*output, 2, 1);
  if (top_k == 0) return;

  SetExtent(*output, 1, top_k);
  pb::ValueInfoProto indices = *output;
  indices.set_name(name + "_indices");
  indices.mutable_type()->mutable_tensor_type()->set_elem_type(pb::TensorProto::INT64);
  AddNode(graph, "TopK", {last, AddNumber(graph, name + " (k)", top_k)}, {name, indices.name()});
  *graph.add_output() = std::move(indices);
}

}  // namespace

void KeepLastPositions(const ModelOverrides& overrides, pb::ModelProto& model) {
  if (overrides.last_position_outputs.empty()) {
    if (overrides.top_k > 0) Fail(ErrorKind::kInvalidInput, "top_k needs last_position");
    return;
  }
  const auto& opsets = model.opset_import();
  ONNXCL_SUPPORTED(std::any_of(opsets.begin(), opsets.end(),
                               [](const pb::OperatorSetIdProto& opset) {
                                 return (opset.domain().empty() || opset.domain() == "ai.onnx") &&
                                        opset.version() >= kLeastOpset;
                               }),
                   "last_position needs a model of opset ", kLeastOpset, " or later");
  for (const std::string& name : overrides.last_position_outputs) {
    KeepLastPosition(*model.mutable_graph(), name, overrides.top_k);
  }
}

}  // namespace onnxcl::frontend
