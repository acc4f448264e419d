#include <algorithm>
#include <unordered_map>

#include "frontend/import/import.h"

namespace onnxcl::frontend {
namespace {

// The model input whose numbers each value holds.
using Sources = std::unordered_map<Slot, ValueInfo*>;

bool KeepsNumbers(const std::string& op) {
  return op == "Cast" || op == "Reshape" || op == "Squeeze" || op == "Unsqueeze" ||
         op == "Flatten" || op == "Slice" || op == "Expand" || op == "Transpose";
}

// 0 if it is not known.
int64_t TableSize(const SourceModel& model, const SourceNode& gather) {
  if (gather.inputs[0] == kNoSlot) return 0;
  const std::shared_ptr<const Tensor>& table = model.values[gather.inputs[0]].constant;
  if (table == nullptr) return 0;
  const int64_t axis = gather.Int("axis", 0);
  if (axis < -table->rank() || axis >= table->rank()) return 0;
  return table->extents()[axis < 0 ? axis + table->rank() : axis];
}

void Follow(const SourceModel& model, const SourceGraph& graph, Sources& sources) {
  for (const SourceNode& node : graph.nodes) {
    for (const Attribute& attribute : node.attributes) {
      const auto* nested = std::get_if<std::shared_ptr<SourceGraph>>(&attribute.value);
      if (nested != nullptr) Follow(model, **nested, sources);
    }
    const std::string& op = node.origin->op_type;
    if (KeepsNumbers(op) && !node.inputs.empty() && sources.contains(node.inputs[0])) {
      ValueInfo* source = sources[node.inputs[0]];
      if (node.outputs[0] != kNoSlot) sources[node.outputs[0]] = source;
    }
    const bool gathers = op == "Gather" || op == "GatherBlockQuantized";
    if (gathers && node.inputs.size() >= 2 && sources.contains(node.inputs[1])) {
      int64_t& bound = sources[node.inputs[1]]->index_bound;
      const int64_t size = TableSize(model, node);
      if (size > 0) bound = bound == 0 ? size : std::min(bound, size);
    }
  }
}

}  // namespace

void FindIndexBounds(SourceModel& model) {
  Sources sources;
  for (size_t i = 0; i < model.info.inputs.size(); ++i) {
    if (IsInteger(model.info.inputs[i].dtype))
      sources[model.graph.inputs[i]] = &model.info.inputs[i];
  }
  Follow(model, model.graph, sources);
}

}  // namespace onnxcl::frontend
