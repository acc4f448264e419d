#include <algorithm>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "frontend/import/import.h"
#include "frontend/lower/op_table.h"

namespace onnxcl::frontend {
namespace {

// What the row lists for the attribute: "" for any value, else its choices. Empty if unlisted.
std::optional<std::string> ListedChoices(const OpRow& row, const std::string& attribute) {
  // An optimisation hint of opsets before 6, without meaning.
  if (attribute == "consumed_inputs") return "";
  const absl::string_view listed(row.attributes.data(), row.attributes.size());
  for (const absl::string_view entry : absl::StrSplit(listed, ' ', absl::SkipEmpty())) {
    const std::pair<absl::string_view, absl::string_view> parts = absl::StrSplit(entry, '=');
    if (parts.first != attribute) continue;
    // Some exporters write an empty one for NOTSET.
    return attribute == "auto_pad" ? "|NOTSET|SAME_UPPER|SAME_LOWER|VALID"
                                   : std::string(parts.second);
  }
  return std::nullopt;
}

// Empty for the kinds of attribute that have no choices.
std::optional<std::string> AsText(const Attribute& attribute) {
  if (const auto* text = std::get_if<std::string>(&attribute.value)) return *text;
  if (const auto* number = std::get_if<int64_t>(&attribute.value)) return absl::StrCat(*number);
  if (const auto* number = std::get_if<float>(&attribute.value)) return absl::StrCat(*number);
  return std::nullopt;
}

std::string CheckChoice(const Attribute& attribute, const std::string& choices) {
  if (choices.empty()) return "";
  const std::optional<std::string> value = AsText(attribute);
  if (!value) return absl::StrCat("attribute '", attribute.name, "' has the wrong type");
  const auto allowed = absl::StrSplit(choices, '|');
  if (std::find(allowed.begin(), allowed.end(), *value) != allowed.end()) return "";
  return absl::StrCat("attribute '", attribute.name, "' is not supported as '", *value,
                      "', only as ", absl::StripPrefix(choices, "|"));
}

bool NamesType(const std::string& attribute) {
  return attribute == "to" || attribute == "dtype" || attribute == "output_dtype" ||
         attribute == "output_datatype";
}

std::string CheckAgainstRow(SourceNode& node, const OpRow& row) {
  for (int input = row.input_count; input < std::ssize(node.inputs); ++input) {
    if (node.HasInput(input)) return absl::StrCat("input ", input, " is not supported");
  }
  for (const Attribute& attribute : node.attributes) {
    const std::optional<std::string> choices = ListedChoices(row, attribute.name);
    if (!choices) return absl::StrCat("attribute '", attribute.name, "' is not supported");
    if (std::string reason = CheckChoice(attribute, *choices); !reason.empty()) return reason;
    const auto* number = std::get_if<int64_t>(&attribute.value);
    if (NamesType(attribute.name) && number != nullptr && *number != 0 && !DTypeFromOnnx(*number)) {
      return absl::StrCat("element type ", *number, " in attribute '", attribute.name,
                          "' is not supported");
    }
  }
  try {
    if (row.check != nullptr) row.check(node);
    if (row.prepare != nullptr) node.prepared = row.prepare(node);
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

bool AsksForStrings(const SourceNode& node) {
  return std::any_of(node.attributes.begin(), node.attributes.end(), [](const Attribute& given) {
    const auto* number = std::get_if<int64_t>(&given.value);
    const auto* strings = std::get_if<std::vector<std::string>>(&given.value);
    if (given.name == "classlabels_strings") return strings != nullptr && !strings->empty();
    return given.name == "to" && number != nullptr && DTypeFromOnnx(*number) == DType::kString;
  });
}

std::string WhyNoRow(const SourceNode& node, std::string_view domain) {
  const std::string where = domain.empty() ? "" : " of domain " + std::string(domain);
  const bool known = std::any_of(AllOps().begin(), AllOps().end(), [&](const OpRow& row) {
    return row.domain == domain && row.name == node.origin->op_type;
  });
  if (domain == "com.microsoft.nchwc" || domain == "com.ms.internal.nhwc") {
    return "onnxruntime laid this op out for one processor; use the original model, or save it "
           "with graph_optimization_level ORT_ENABLE_EXTENDED or lower on the CPU provider";
  }
  if (!known) return absl::StrCat("op ", node.origin->op_type, where, " is not supported");
  if (node.opset == 0) return absl::StrCat("the model imports no opset", where);
  if (node.opset > NewestOpset(domain)) {
    return absl::StrCat(
        "opset ", node.opset, where, " is not supported; the newest is ", NewestOpset(domain),
        ". --allow-newer-opsets (the option allow_newer_opsets) runs it as that one");
  }
  return absl::StrCat("op ", node.origin->op_type, where, " is not supported in opset ",
                      node.opset);
}

Tensor StringTensor(Extents extents, const std::vector<std::string>& strings) {
  Tensor tensor(DType::kString, std::move(extents));
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.mutable_string(i) = strings[i];
  return tensor;
}

}  // namespace

std::string ChooseRow(SourceNode& node, std::string_view domain) {
  const OpRow* row = FindOp(domain, node.origin->op_type, node.opset, AsksForStrings(node));
  if (row == nullptr) return WhyNoRow(node, domain);
  std::string reason = CheckAgainstRow(node, *row);
  if (reason.empty()) node.row = row;
  return reason;
}

void ListUnsupportedOutputs(const SourceGraph& graph, std::vector<UnsupportedNode>& list) {
  for (const SourceNode& node : graph.nodes) {
    for (const Attribute& attribute : node.attributes) {
      const auto* nested = std::get_if<std::shared_ptr<SourceGraph>>(&attribute.value);
      if (nested != nullptr) ListUnsupportedOutputs(**nested, list);
    }
    if (node.row == nullptr || node.is_first_stage) continue;
    for (int output = node.row->output_count; output < std::ssize(node.outputs); ++output) {
      if (node.outputs[output] == kNoSlot) continue;
      list.push_back({node.origin->name, node.origin->op_type,
                      absl::StrCat("output ", output, " is not supported")});
      break;
    }
  }
}

Tensor ConstantValue(const SourceNode& node) {
  ONNXCL_REQUIRE(node.attributes.size() == 1, "needs exactly one value attribute");
  const std::string& name = node.attributes[0].name;
  if (name == "value_int") return Tensor::FromInts(DType::kInt64, {}, {node.Int(name)});
  if (name == "value_float") return Tensor::FromDoubles(DType::kFloat32, {}, {node.Float(name)});
  if (name == "value_string") return StringTensor({}, {node.String(name)});
  if (name == "value_ints") {
    const std::vector<int64_t> values = node.Ints(name);
    return Tensor::FromInts(DType::kInt64, {std::ssize(values)}, values);
  }
  if (name == "value_floats") {
    const std::vector<float> values = node.Floats(name);
    return Tensor::FromDoubles(DType::kFloat32, {std::ssize(values)},
                               std::vector<double>(values.begin(), values.end()));
  }
  if (name == "value_strings") {
    const std::vector<std::string> values = node.Strings(name);
    return StringTensor({std::ssize(values)}, values);
  }
  return node.TensorAttribute(name);
}

}  // namespace onnxcl::frontend
