#include "frontend/import/overrides.h"

#include <algorithm>
#include <set>
#include <string>

#include "frontend/import/last_position.h"
#include "frontend/import/value_info.h"
#include "runtime/base/error.h"

namespace onnxcl::frontend {
namespace {

// Before this, every initializer had to be listed as an input, constant or not.
constexpr int kFirstIrVersionWithDefaults = 4;

void FixDims(const ModelOverrides& overrides, pb::ValueInfoProto& value) {
  if (!value.type().tensor_type().has_shape()) return;
  for (auto& dim : *value.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim()) {
    const auto fix = [&](const std::map<std::string, int64_t>& sizes, const std::string& key) {
      const auto found = sizes.find(key);
      if (found == sizes.end()) return;
      if (dim.has_dim_value() && dim.dim_value() >= 0 && dim.dim_value() != found->second) {
        Fail(ErrorKind::kInvalidInput, "'", value.name(), "' has the size ", dim.dim_value(),
             " where '", found->first, "' is to be ", found->second);
      }
      dim.set_dim_value(found->second);
    };
    fix(overrides.dims_by_name, dim.dim_param());
    fix(overrides.dims_by_denotation, dim.denotation());
  }
}

void CheckReplacement(const pb::GraphProto& graph, const std::string& name, const Tensor& value) {
  const auto own = std::find_if(graph.initializer().begin(), graph.initializer().end(),
                                [&](const pb::TensorProto& proto) { return proto.name() == name; });
  if (own == graph.initializer().end()) {
    Fail(ErrorKind::kInvalidInput, "the model has no initializer '", name, "'");
  }
  const Extents extents(own->dims().begin(), own->dims().end());
  if (DTypeFromOnnx(own->data_type()) != value.dtype() || extents != value.extents()) {
    Fail(ErrorKind::kInvalidInput, "initializer '", name, "' is ",
         pb::TensorProto::DataType_Name(own->data_type()), " of shape ", FormatExtents(extents),
         ", not ", Name(value.dtype()), " of shape ", FormatExtents(value.extents()));
  }
}

}  // namespace

void ApplyOverrides(const ModelOverrides& overrides, pb::ModelProto& model) {
  pb::GraphProto& graph = *model.mutable_graph();
  for (pb::ValueInfoProto& input : *graph.mutable_input()) FixDims(overrides, input);
  for (pb::ValueInfoProto& output : *graph.mutable_output()) FixDims(overrides, output);

  std::set<std::string> removed(overrides.fed_initializers.begin(),
                                overrides.fed_initializers.end());
  std::set<std::string> unknown = removed;
  for (const ValueInfo& input : OverridableInputs(model)) unknown.erase(input.name);
  if (!unknown.empty()) {
    Fail(ErrorKind::kInvalidInput, "the model has no overridable initializer '", *unknown.begin(),
         "'");
  }
  for (const auto& [name, value] : overrides.initializers) {
    if (!removed.insert(name).second) {
      Fail(ErrorKind::kInvalidInput, "initializer '", name, "' is both fed and replaced");
    }
    CheckReplacement(graph, name, value);
  }
  auto& initializers = *graph.mutable_initializer();
  initializers.erase(
      std::remove_if(initializers.begin(), initializers.end(),
                     [&](const pb::TensorProto& proto) { return removed.contains(proto.name()); }),
      initializers.end());
  KeepLastPositions(overrides, model);
}

std::vector<ValueInfo> OverridableInputs(const pb::ModelProto& model) {
  if (model.ir_version() < kFirstIrVersionWithDefaults) return {};
  std::set<std::string_view> initialized;
  for (const pb::TensorProto& tensor : model.graph().initializer()) {
    initialized.insert(tensor.name());
  }
  std::vector<ValueInfo> inputs;
  for (const pb::ValueInfoProto& input : model.graph().input()) {
    const bool is_typed = DTypeFromOnnx(input.type().tensor_type().elem_type()).has_value();
    if (is_typed && initialized.contains(input.name())) inputs.push_back(ReadValueInfo(input));
  }
  return inputs;
}

}  // namespace onnxcl::frontend
