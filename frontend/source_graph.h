#pragma once

#include <any>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "frontend/model_info.h"
#include "runtime/base/options.h"
#include "runtime/ir/graph.h"

// An ONNX model after import: checked, sorted, with functions inlined and names resolved.
namespace onnxcl::frontend {

struct OpRow;
struct SourceGraph;

// Numbers a value across the whole model, nested graphs included.
using Slot = int;
// An optional input or output that is left out.
constexpr Slot kNoSlot = -1;

struct Attribute {
  std::string name;
  std::variant<std::monostate, int64_t, float, std::string, Tensor, std::vector<int64_t>,
               std::vector<float>, std::vector<std::string>, std::shared_ptr<SourceGraph>>
      value;
};

struct SourceNode {
  bool HasInput(int index) const { return index < std::ssize(inputs) && inputs[index] != kNoSlot; }
  // The getters throw if the attribute has another type, or is missing and has no fallback.
  bool Has(std::string_view name) const;
  int64_t Int(std::string_view name) const;
  int64_t Int(std::string_view name, int64_t fallback) const;
  bool Flag(std::string_view name, bool fallback = false) const;
  float Float(std::string_view name) const;
  float Float(std::string_view name, float fallback) const;
  std::string String(std::string_view name) const;
  std::string String(std::string_view name, std::string_view fallback) const;
  // An integer attribute that names an element type.
  DType Type(std::string_view name) const;
  DType Type(std::string_view name, DType fallback) const;
  std::vector<int64_t> Ints(std::string_view name, std::vector<int64_t> fallback = {}) const;
  std::vector<float> Floats(std::string_view name, std::vector<float> fallback = {}) const;
  std::vector<std::string> Strings(std::string_view name,
                                   std::vector<std::string> fallback = {}) const;
  const Tensor& TensorAttribute(std::string_view name) const;
  const SourceGraph& Graph(std::string_view name) const;

  std::shared_ptr<const ir::Origin> origin;
  // Null if the node is unsupported.
  const OpRow* row = nullptr;
  // The version that the model imports for the node's domain.
  int opset = 0;
  // The model's, for the tensors that the host makes.
  Limits limits;
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  std::vector<Attribute> attributes;
  // What its row has made of the attributes at load.
  std::any prepared;
  // What its nested graphs read from outside them.
  std::vector<Slot> captures;
  // Of an op in two stages (see TwoStages): this is the first, or the second with what the first
  // gave.
  bool is_first_stage = false;
  std::vector<Slot> staged;
  // Values of its own graph that nothing after it reads.
  std::vector<Slot> last_reads;
};

struct SourceGraph {
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  // Declared types, in the same orders. Nested graphs may leave them out.
  std::vector<ValueInfo> input_infos;
  std::vector<ValueInfo> output_infos;
  // Producers first, and only those that the outputs need.
  std::vector<SourceNode> nodes;
  // What it reads from the graphs around it, constants aside.
  std::vector<Slot> captures;
};

struct SourceValue {
  std::string name;
  // Set for initializers and the results of Constant nodes.
  std::shared_ptr<const Tensor> constant;
};

struct SourceModel {
  SourceGraph graph;
  // By slot.
  std::vector<SourceValue> values;
  // Of every node, with functions inlined and before any is dropped.
  ir::Origins origins;
  ModelInfo info;
};

}  // namespace onnxcl::frontend
