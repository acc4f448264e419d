#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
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

// Where a model comes from: `bytes` if it has data, else `path`.
struct ModelSource {
  std::string path;
  Bytes bytes;
  // Supplies the whole of an external weights file. Unset: it is mapped from beside `path`.
  std::function<Bytes(const std::string& location)> read_external;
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
};

struct UnsupportedNode {
  std::string name;
  std::string op_type;
  std::string reason;
};

struct ModelInfo {
  // Without the inputs that have initializers.
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<std::pair<std::string, int64_t>> opsets;
  std::string producer;
  int64_t node_count = 0;
  int64_t weight_bytes = 0;
  std::vector<UnsupportedNode> unsupported;
};

// Throws kUnsupported, naming the nodes, if the model has any that cannot run.
void RefuseUnsupported(const ModelInfo& info);

}  // namespace onnxcl
