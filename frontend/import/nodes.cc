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

std::string CheckChoice(const Attribute& attribute, const std::string& choices) {
  const auto* text = std::get_if<std::string>(&attribute.value);
  const auto* number = std::get_if<int64_t>(&attribute.value);
  if (choices.empty() || (text == nullptr && number == nullptr)) return "";
  const std::string value = text != nullptr ? *text : std::to_string(*number);
  const auto allowed = absl::StrSplit(choices, '|');
  if (std::find(allowed.begin(), allowed.end(), value) != allowed.end()) return "";
  return absl::StrCat("attribute '", attribute.name, "' is not supported as '", value,
                      "', only as ", absl::StripPrefix(choices, "|"));
}

bool NamesType(const std::string& attribute) {
  return attribute == "to" || attribute == "dtype" || attribute == "output_dtype" ||
         attribute == "output_datatype";
}

std::string CheckAttributes(const SourceNode& node, const OpRow& row) {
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
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

bool CastsToString(const SourceNode& node) {
  return std::any_of(node.attributes.begin(), node.attributes.end(), [](const Attribute& given) {
    const auto* number = std::get_if<int64_t>(&given.value);
    return given.name == "to" && number != nullptr && DTypeFromOnnx(*number) == DType::kString;
  });
}

std::string WhyNoRow(const SourceNode& node, std::string_view domain) {
  const std::string where = domain.empty() ? "" : " of domain " + std::string(domain);
  const bool known = std::any_of(AllOps().begin(), AllOps().end(), [&](const OpRow& row) {
    return row.domain == domain && row.name == node.origin->op_type;
  });
  if (!known) return absl::StrCat("op ", node.origin->op_type, where, " is not supported");
  if (node.opset == 0) return absl::StrCat("the model imports no opset", where);
  if (node.opset > NewestOpset(domain)) {
    return absl::StrCat("opset ", node.opset, where, " is not supported; the newest is ",
                        NewestOpset(domain));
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
  const OpRow* row = FindOp(domain, node.origin->op_type, node.opset, CastsToString(node));
  if (row == nullptr) return WhyNoRow(node, domain);
  std::string reason = CheckAttributes(node, *row);
  if (reason.empty()) node.row = row;
  return reason;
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
