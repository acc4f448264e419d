#include "runtime/ir/rewrite.h"

#include <algorithm>
#include <unordered_map>

#include "runtime/base/error.h"

namespace onnxcl::ir {
namespace {

// Adds uses; a node that had none starts to use its own inputs.
void Retain(Value value, int count) {
  std::vector<std::pair<Value, int>> pending = {{value, count}};
  while (!pending.empty()) {
    const auto [node, added] = pending.back();
    pending.pop_back();
    if (node->uses == 0) {
      for (Value input : node->inputs) pending.emplace_back(input, 1);
    }
    node->uses += added;
  }
}

// Takes all uses from a node, and gives the origins of it and of the work that dies with it.
Origins Kill(Value value) {
  Origins origins;
  value->uses = 0;
  std::vector<Value> dead = {value};
  while (!dead.empty()) {
    Value node = dead.back();
    dead.pop_back();
    if (!node->Is<ConstantOp>() && !node->Is<InputOp>()) {
      Origins earlier = node->origins;
      MergeOrigins(earlier, origins);
      origins = std::move(earlier);
    }
    for (Value input : node->inputs) {
      if (--input->uses == 0) dead.push_back(input);
    }
  }
  return origins;
}

}  // namespace

void Rewrite(Graph& graph, const std::function<Value(Builder&, Value)>& rule) {
  Builder builder(graph);
  std::unordered_map<Value, Value> replaced;
  const auto update = [&](std::vector<Value>& values) {
    for (Value& value : values) {
      if (const auto found = replaced.find(value); found != replaced.end()) value = found->second;
    }
  };
  for (Value node : graph.Schedule()) {
    update(node->inputs);
    builder.set_origins(node->origins);
    const int first_new_id = graph.node_count();
    Value replacement = rule(builder, node);
    if (replacement == nullptr || replacement == node) continue;
    ONNXCL_ASSERT(Actuals(replacement->shape) == Actuals(node->shape));
    const int readers = node->uses;
    Retain(replacement, readers);
    replaced[node] = replacement;
    // A replacement may be built on the node itself, which then lives on.
    Origins origins = node->origins;
    if (node->uses == readers) {
      origins = Kill(node);
    } else {
      node->uses -= readers;
    }
    const bool is_new = replacement->id >= first_new_id;
    if (is_new) {
      MergeOrigins(origins, replacement->origins);
      replacement->origins = std::move(origins);
    }
    if (is_new ? !node->name.empty() : replacement->name.empty()) replacement->name = node->name;
  }
  update(graph.outputs);
}

}  // namespace onnxcl::ir
