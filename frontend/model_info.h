#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime/base/tensor.h"

namespace onnxcl {

// Bytes that `owner` keeps alive; it is null if the caller does, for as long as the model lives.
struct Bytes {
  const std::byte* data = nullptr;
  size_t size = 0;
  std::shared_ptr<const void> owner;
  // A read-only file mapping.
  bool mapped = false;
};

// What the application changes in a model's main graph as it is loaded.
struct ModelOverrides {
  // Values in place of the initializers of these names.
  std::map<std::string, Tensor> initializers;
  // Those of ModelInfo::overridable that become ordinary inputs.
  std::vector<std::string> fed_initializers;
  // Sizes for declared extents that have none.
  std::map<std::string, int64_t> dims_by_name;
  std::map<std::string, int64_t> dims_by_denotation;
  // Outputs of [..., positions, classes] that keep only their last position.
  std::vector<std::string> last_position_outputs;
  // Unless 0, those keep only so many of their highest values, and gain an output NAME_indices.
  int64_t top_k = 0;
};

// Where a model comes from: `bytes` if it has data, else `path`.
struct ModelSource {
  std::string path;
  Bytes bytes;
  // Supplies the whole of an external weights file. Unset: it is mapped from `external_folder`, or
  // else from beside `path`.
  std::function<Bytes(const std::string& location)> read_external;
  std::string external_folder;
  ModelOverrides overrides;
};

// A declared extent: a size, or -1 with a name that may be empty.
struct DeclaredDim {
  int64_t size = -1;
  std::string name;
};

struct ValueInfo {
  std::string name;
  // Of the tensor, or of a sequence's tensors.
  DType dtype = DType::kFloat32;
  // Absent if the rank is not declared.
  std::optional<std::vector<DeclaredDim>> shape;
  bool is_sequence = false;
  bool is_optional = false;
  // For integer inputs that index a table: its smallest size, else 0.
  int64_t index_bound = 0;
  // Set for an output that the model declares as a sequence of maps, as ZipMap makes. The output
  // is then a matrix with a row for each map, and these int64s or strings name its columns.
  std::optional<Tensor> map_keys;
};

struct UnsupportedNode {
  std::string name;
  std::string op_type;
  std::string reason;
};

// What the model says about itself.
struct ModelMetadata {
  std::string producer_name;
  std::string producer_version;
  std::string domain;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  int64_t version = 0;
  std::map<std::string, std::string> properties;
};

struct ModelInfo {
  // Without the inputs that have initializers.
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  // The inputs whose initializers are only default values.
  std::vector<ValueInfo> overridable;
  ModelMetadata metadata;
  std::vector<std::pair<std::string, int64_t>> opsets;
  std::string producer;
  int64_t node_count = 0;
  int64_t weight_bytes = 0;
  std::vector<UnsupportedNode> unsupported;
  std::vector<std::string> warnings;
};

// Throws kUnsupported, naming the nodes, if the model has any that cannot run.
void RefuseUnsupported(const ModelInfo& info);

}  // namespace onnxcl
