#include "frontend/source_graph.h"

#include "runtime/base/error.h"

namespace onnxcl::frontend {
namespace {

const Attribute* Find(const SourceNode& node, std::string_view name) {
  for (const Attribute& attribute : node.attributes) {
    if (attribute.name == name) return &attribute;
  }
  return nullptr;
}

template <typename T>
const T& Get(const SourceNode& node, std::string_view name) {
  const Attribute* attribute = Find(node, name);
  ONNXCL_REQUIRE(attribute != nullptr, "attribute '", std::string(name), "' is missing");
  const T* value = std::get_if<T>(&attribute->value);
  ONNXCL_REQUIRE(value != nullptr, "attribute '", attribute->name, "' has the wrong type");
  return *value;
}

template <typename T>
T GetOr(const SourceNode& node, std::string_view name, T fallback) {
  return node.Has(name) ? Get<T>(node, name) : std::move(fallback);
}

}  // namespace

bool SourceNode::Has(std::string_view name) const { return Find(*this, name) != nullptr; }

int64_t SourceNode::Int(std::string_view name) const { return Get<int64_t>(*this, name); }

int64_t SourceNode::Int(std::string_view name, int64_t fallback) const {
  return GetOr(*this, name, fallback);
}

bool SourceNode::Flag(std::string_view name, bool fallback) const {
  return Has(name) ? Int(name) != 0 : fallback;
}

float SourceNode::Float(std::string_view name) const { return Get<float>(*this, name); }

float SourceNode::Float(std::string_view name, float fallback) const {
  return GetOr(*this, name, fallback);
}

std::string SourceNode::String(std::string_view name) const {
  return Get<std::string>(*this, name);
}

std::string SourceNode::String(std::string_view name, std::string_view fallback) const {
  return GetOr(*this, name, std::string(fallback));
}

DType SourceNode::Type(std::string_view name) const {
  const std::optional<DType> dtype = DTypeFromOnnx(Int(name));
  ONNXCL_SUPPORTED(dtype, "element type ", Int(name), " in attribute '", std::string(name),
                   "' is not supported");
  return *dtype;
}

DType SourceNode::Type(std::string_view name, DType fallback) const {
  return Int(name, 0) != 0 ? Type(name) : fallback;
}

std::vector<int64_t> SourceNode::Ints(std::string_view name, std::vector<int64_t> fallback) const {
  return GetOr(*this, name, std::move(fallback));
}

std::vector<float> SourceNode::Floats(std::string_view name, std::vector<float> fallback) const {
  return GetOr(*this, name, std::move(fallback));
}

std::vector<std::string> SourceNode::Strings(std::string_view name,
                                             std::vector<std::string> fallback) const {
  return GetOr(*this, name, std::move(fallback));
}

const Tensor& SourceNode::TensorAttribute(std::string_view name) const {
  return Get<Tensor>(*this, name);
}

const SourceGraph& SourceNode::Graph(std::string_view name) const {
  return *Get<std::shared_ptr<SourceGraph>>(*this, name);
}

}  // namespace onnxcl::frontend
