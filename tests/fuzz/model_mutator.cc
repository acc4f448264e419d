// Edits a model as a graph, since few changes to its bytes get past the parser and the op table.

#include <algorithm>
#include <cmath>
#include <optional>
#include <random>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "frontend/import/tensor_reader.h"
#include "frontend/lower/op_table.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace onnxcl::fuzz {
namespace {

using frontend::OpRow;

constexpr int64_t kMostStoredElements = 256;

class Mutator {
 public:
  Mutator(pb::ModelProto& model, unsigned seed) : model_(model), random_(seed) {}

  void Mutate() {
    do {
      pb::GraphProto& graph = SomeGraph();
      if (graph.node().empty() || OneIn(12)) {
        AppendNode(graph);
      } else if (OneIn(2)) {
        EditValues(graph);
      } else {
        EditNode(graph, Pick(*graph.mutable_node()));
      }
    } while (OneIn(2));
    // The target takes its options from the file's size.
    if (OneIn(4)) model_.set_doc_string(std::string(Below(64), ' '));
  }

  // Lets the other model's graph continue from a value of this one.
  void Splice(const pb::ModelProto& other) {
    pb::GraphProto& graph = *model_.mutable_graph();
    pb::GraphProto tail = other.graph();
    const std::string prefix = NewName();
    const auto rename = [&](std::string& name) { name.insert(0, name.empty() ? "" : prefix); };
    for (pb::NodeProto& node : *tail.mutable_node()) {
      for (std::string& name : *node.mutable_input()) rename(name);
      for (std::string& name : *node.mutable_output()) rename(name);
    }
    for (auto& tensor : *tail.mutable_initializer()) rename(*tensor.mutable_name());
    for (auto& value : *tail.mutable_input()) rename(*value.mutable_name());
    for (auto& value : *tail.mutable_output()) rename(*value.mutable_name());
    if (!tail.input().empty() && !graph.output().empty()) {
      pb::NodeProto& link = *tail.add_node();
      link.set_op_type("Identity");
      link.add_input(Pick(graph.output()).name());
      link.add_output(tail.input(0).name());
      tail.mutable_input()->DeleteSubrange(0, 1);
      graph.clear_output();
    }
    graph.MergeFrom(tail);
    for (const auto& opset : other.opset_import()) Import(opset.domain(), opset.version());
  }

 private:
  int Below(size_t count) { return static_cast<int>(random_() % count); }
  bool OneIn(int count) { return Below(count) == 0; }

  template <typename List>
  auto Pick(List& list) -> decltype(list[0]) {
    return list[Below(std::size(list))];
  }

  template <typename List>
  void RemoveOne(List& list) {
    if (!list.empty()) list.erase(list.begin() + Below(list.size()));
  }

  std::string NewName() { return absl::StrCat("v", Below(100'000)); }

  int64_t Integer() {
    if (!OneIn(3)) return Below(9) - 3;
    constexpr int kShifts[] = {3, 4, 5, 6, 8, 10, 16, 24, 28, 30, 31, 32, 40, 55, 62, 63};
    const uint64_t near_power = (uint64_t{1} << Pick(kShifts)) + Below(3) - 1;
    return static_cast<int64_t>(OneIn(4) ? -near_power : near_power);
  }

  float Real() {
    constexpr float kOdd[] = {NAN, INFINITY, -INFINITY, 1e-40F, 1e-7F, 0.3F, 0.5F, 1.5F, 3e38F};
    return OneIn(2) ? Pick(kOdd) : static_cast<float>(Integer());
  }

  DType Type() {
    std::optional<DType> dtype;
    while (!dtype) dtype = DTypeFromOnnx(Below(pb::TensorProto::DataType_ARRAYSIZE));
    return *dtype;
  }

  template <typename List, typename Make>
  void EditList(List& list, Make make) {
    if (list.empty() || OneIn(6)) return list.Add(make());
    if (OneIn(6)) return RemoveOne(list);
    if (OneIn(8)) return std::fill(list.begin(), list.end(), make());
    Pick(list) = make();
  }

  pb::GraphProto& SomeGraph() {
    std::vector<pb::GraphProto*> graphs = {model_.mutable_graph()};
    for (size_t i = 0; i < graphs.size(); ++i) {
      for (pb::NodeProto& node : *graphs[i]->mutable_node()) {
        for (pb::AttributeProto& attribute : *node.mutable_attribute()) {
          if (attribute.has_g()) graphs.push_back(attribute.mutable_g());
        }
      }
    }
    return *Pick(graphs);
  }

  std::string SomeValue(const pb::GraphProto& graph) {
    std::vector<std::string> names = {""};
    for (const pb::GraphProto* scope : {&graph, &model_.graph()}) {
      for (const auto& input : scope->input()) names.push_back(input.name());
      for (const auto& tensor : scope->initializer()) names.push_back(tensor.name());
      for (const auto& node : scope->node()) {
        names.insert(names.end(), node.output().begin(), node.output().end());
      }
    }
    return Pick(names);
  }

  void Import(const std::string& domain, int64_t version) {
    for (auto& opset : *model_.mutable_opset_import()) {
      if (opset.domain() == domain) return opset.set_version(std::max(opset.version(), version));
    }
    auto& opset = *model_.add_opset_import();
    opset.set_domain(domain);
    opset.set_version(version);
  }

  // Keeps the old elements where it can.
  void Rewrite(pb::TensorProto& proto, DType dtype, Extents extents) {
    Tensor old;
    try {
      old = frontend::TensorReader().Read(proto);
    } catch (const Error&) {
    }
    Dim count = 1;
    for (const int64_t extent : extents) count *= extent < 0 ? kMostStoredElements + 1 : extent;
    if (count > std::max(old.size(), kMostStoredElements)) return;
    const std::string name = proto.name();
    proto.Clear();
    proto.set_name(name);
    proto.set_data_type(static_cast<int>(dtype));
    proto.mutable_dims()->Add(extents.begin(), extents.end());
    Tensor tensor(dtype, {count.hint()});
    const int changed = Below(tensor.size() + 1);
    for (int64_t i = 0; i < tensor.size(); ++i) {
      if (dtype == DType::kString) {
        proto.add_string_data(absl::StrCat(Integer()));
      } else if (i != changed && old.size() > 0 && old.dtype() != DType::kString) {
        tensor.SetDouble(i, old.GetDouble(i % old.size()));
      } else if (IsFloat(dtype)) {
        tensor.SetDouble(i, Real());
      } else {
        tensor.SetInt(i, Integer());
      }
    }
    if (dtype != DType::kString) proto.set_raw_data(tensor.data(), tensor.byte_size());
  }

  void EditTensor(pb::TensorProto& proto) {
    auto dims = proto.dims();
    if (OneIn(3)) EditList(dims, [&] { return OneIn(4) ? Integer() : Below(5); });
    const std::optional<DType> dtype = DTypeFromOnnx(proto.data_type());
    Rewrite(proto, dtype && !OneIn(6) ? *dtype : Type(), {dims.begin(), dims.end()});
  }

  static pb::TypeProto::Tensor& TypeOf(pb::ValueInfoProto& value) {
    return *value.mutable_type()->mutable_tensor_type();
  }

  void EditInput(pb::ValueInfoProto& input) {
    auto& dims = *TypeOf(input).mutable_shape()->mutable_dim();
    if (OneIn(4)) return TypeOf(input).set_elem_type(static_cast<int>(Type()));
    if (OneIn(10)) return dims.Clear();
    if (OneIn(5)) return RemoveOne(dims);
    (dims.empty() || OneIn(5) ? *dims.Add() : Pick(dims)).set_dim_value(Integer());
  }

  // The operands of a node mostly agree in a size or type, and so they must change together.
  void EditInputsAlike(pb::GraphProto& graph) {
    const pb::TypeProto::Tensor model = TypeOf(Pick(*graph.mutable_input()));
    const bool retypes = model.shape().dim().empty() || OneIn(3);
    const int64_t from = retypes ? model.elem_type() : Pick(model.shape().dim()).dim_value();
    const int64_t to = retypes ? static_cast<int>(Type()) : Integer();
    for (pb::ValueInfoProto& input : *graph.mutable_input()) {
      pb::TypeProto::Tensor& type = TypeOf(input);
      if (retypes && type.elem_type() == from) type.set_elem_type(static_cast<int>(to));
      for (auto& dim : *type.mutable_shape()->mutable_dim()) {
        if (!retypes && dim.dim_value() == from) dim.set_dim_value(to);
      }
    }
    for (pb::TensorProto& tensor : *graph.mutable_initializer()) {
      if (!retypes || tensor.data_type() != from) continue;
      Rewrite(tensor, static_cast<DType>(to), {tensor.dims().begin(), tensor.dims().end()});
    }
  }

  void Freeze(pb::GraphProto& graph, const pb::ValueInfoProto& input) {
    const pb::TypeProto::Tensor& type = input.type().tensor_type();
    Extents extents;
    for (const auto& dim : type.shape().dim()) extents.push_back(dim.dim_value());
    pb::TensorProto tensor;
    tensor.set_name(input.name());
    Rewrite(tensor, DTypeFromOnnx(type.elem_type()).value_or(DType::kInt64), extents);
    if (tensor.has_data_type()) *graph.add_initializer() = tensor;
  }

  void EditValues(pb::GraphProto& graph) {
    if (!graph.initializer().empty() && OneIn(2)) {
      return EditTensor(Pick(*graph.mutable_initializer()));
    }
    if (graph.input().empty()) return;
    if (OneIn(6)) return Freeze(graph, Pick(graph.input()));
    OneIn(2) ? EditInputsAlike(graph) : EditInput(Pick(*graph.mutable_input()));
  }

  void EditAttribute(pb::AttributeProto& attribute) {
    switch (attribute.type()) {
      case pb::AttributeProto::INT:
        return attribute.set_i(OneIn(5) ? static_cast<int>(Type()) : Integer());
      case pb::AttributeProto::FLOAT:
        return attribute.set_f(Real());
      case pb::AttributeProto::INTS:
        return EditList(*attribute.mutable_ints(), [&] { return Integer(); });
      case pb::AttributeProto::FLOATS:
        return EditList(*attribute.mutable_floats(), [&] { return Real(); });
      case pb::AttributeProto::TENSOR:
        return EditTensor(*attribute.mutable_t());
      case pb::AttributeProto::STRING: {
        std::string& text = *attribute.mutable_s();
        const size_t size = text.size();
        text.resize(size + 8);
        auto* bytes = reinterpret_cast<uint8_t*>(text.data());
        return text.resize(LLVMFuzzerMutate(bytes, size, text.size()));
      }
      default:
        return RemoveOne(*attribute.mutable_strings());
    }
  }

  // One of those that the op's row lists. The row does not give its type, so that is a guess.
  void AddAttribute(pb::NodeProto& node) {
    const auto row = std::ranges::find(frontend::AllOps(), node.op_type(), &OpRow::name);
    if (row == frontend::AllOps().end()) return;
    const std::vector<std::string> entries = absl::StrSplit(std::string(row->attributes), ' ');
    const std::vector<std::string> words = absl::StrSplit(Pick(entries), absl::ByAnyChar("=|"));
    if (words.empty() || words[0].empty()) return;
    auto& attributes = *node.mutable_attribute();
    const auto known = std::find_if(attributes.begin(), attributes.end(),
                                    [&](const auto& given) { return given.name() == words[0]; });
    if (known != attributes.end() && words.size() == 1) return EditAttribute(*known);
    pb::AttributeProto& attribute = known != attributes.end() ? *known : *attributes.Add();
    attribute.set_name(words[0]);
    if (words.size() > 1) {
      attribute.set_s(words[1 + Below(words.size() - 1)]);
      int64_t number = 0;
      const bool is_number = absl::SimpleAtoi(attribute.s(), &number);
      attribute.set_i(number);
      return attribute.set_type(is_number ? pb::AttributeProto::INT : pb::AttributeProto::STRING);
    }
    const bool is_list = words[0].ends_with('s') != OneIn(4);
    const auto number = OneIn(4) ? pb::AttributeProto::FLOAT : pb::AttributeProto::INT;
    attribute.set_type(is_list ? pb::AttributeProto::INTS : number);
    for (int i = Below(5); i > 0; --i) attribute.add_ints(Integer());
    attribute.set_i(Integer());
    attribute.set_f(Real());
  }

  void ChangeOp(pb::NodeProto& node) {
    const OpRow& row = Pick(frontend::AllOps());
    node.set_op_type(std::string(row.name));
    node.set_domain(std::string(row.domain));
    node.clear_attribute();
    Import(node.domain(), row.since);
    while (!OneIn(2)) AddAttribute(node);
  }

  void AddOutput(pb::GraphProto& graph, pb::NodeProto& node) {
    node.add_output(NewName());
    graph.add_output()->set_name(*node.output().rbegin());
  }

  void AppendNode(pb::GraphProto& graph) {
    pb::NodeProto node;
    ChangeOp(node);
    if (!graph.output().empty()) node.add_input(Pick(graph.output()).name());
    while (OneIn(2)) node.add_input(SomeValue(graph));
    RemoveOne(*graph.mutable_output());
    AddOutput(graph, node);
    *graph.add_node() = node;
  }

  void EditNode(pb::GraphProto& graph, pb::NodeProto& node) {
    if (!node.attribute().empty() && OneIn(2)) {
      if (OneIn(8)) return RemoveOne(*node.mutable_attribute());
      return EditAttribute(Pick(*node.mutable_attribute()));
    }
    if (OneIn(3)) return EditList(*node.mutable_input(), [&] { return SomeValue(graph); });
    if (OneIn(2)) return AddAttribute(node);
    if (OneIn(3)) return ChangeOp(node);
    if (OneIn(3)) return AddOutput(graph, node);
    if (OneIn(2) && !graph.output().empty()) {
      return Pick(*graph.mutable_output()).set_name(SomeValue(graph));
    }
    if (model_.opset_import().empty()) return;
    auto& opset = Pick(*model_.mutable_opset_import());
    opset.set_version(1 + Below(frontend::NewestOpset(opset.domain()) + 1));
  }

  pb::ModelProto& model_;
  std::mt19937 random_;
};

// 0 if it does not fit.
size_t Write(const pb::ModelProto& model, uint8_t* data, size_t max_size) {
  const size_t size = model.ByteSizeLong();
  return size <= max_size && model.SerializeToArray(data, static_cast<int>(size)) ? size : 0;
}

}  // namespace
}  // namespace onnxcl::fuzz

extern "C" __attribute__((visibility("default"))) size_t LLVMFuzzerCustomMutator(uint8_t* data,
                                                                                 size_t size,
                                                                                 size_t max_size,
                                                                                 unsigned seed) {
  onnxcl::pb::ModelProto model;
  // The parser needs damaged bytes too.
  if (seed % 8 != 0 && model.ParseFromArray(data, static_cast<int>(size))) {
    onnxcl::fuzz::Mutator(model, seed).Mutate();
    if (const size_t written = onnxcl::fuzz::Write(model, data, max_size)) return written;
  }
  return LLVMFuzzerMutate(data, size, max_size);
}

extern "C" __attribute__((visibility("default"))) size_t LLVMFuzzerCustomCrossOver(
    const uint8_t* first, size_t first_size, const uint8_t* second, size_t second_size,
    uint8_t* out, size_t max_size, unsigned seed) {
  onnxcl::pb::ModelProto model;
  onnxcl::pb::ModelProto other;
  // Joined models are slow to plan, so they get a small share of the runs.
  if (seed % 4 != 0 || !model.ParseFromArray(first, static_cast<int>(first_size)) ||
      !other.ParseFromArray(second, static_cast<int>(second_size))) {
    return 0;
  }
  onnxcl::fuzz::Mutator(model, seed).Splice(other);
  return onnxcl::fuzz::Write(model, out, max_size);
}
