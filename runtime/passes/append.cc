// Decides which Appends update their cache in place, and turns the others into copies.

#include "runtime/ir/append.h"

#include <algorithm>

#include "runtime/ir/rewrite.h"
#include "runtime/passes/passes.h"

namespace onnxcl::passes {
namespace {

using ir::Value;

// The host must know where the entries go before it lets a launch write them. It can repeat integer
// arithmetic on lengths and padding masks exactly, and in little time.
bool IsIndexArithmetic(Value node) {
  if (IsFloat(node->dtype)) return false;
  if (node->Is<ir::InputOp>() || node->Is<ir::ConstantOp>()) {
    return std::ranges::count_if(node->shape, [](Dim extent) { return !Same(extent, 1); }) <= 2;
  }
  return node->is_view() || node->Is<ir::MapOp>() || node->Is<ir::ConcatOp>() ||
         node->Is<ir::ReduceOp>() || node->Is<ir::PrefixOp>();
}

}  // namespace

void AppendInPlace(ir::Graph& graph) {
  const std::vector<Value> schedule = graph.Schedule();
  std::vector<bool> host_knows(graph.node_count());
  const auto is_known = [&](Value x) -> bool { return x == nullptr || host_knows[x->id]; };
  for (Value node : schedule) {
    host_knows[node->id] = IsIndexArithmetic(node) && std::ranges::all_of(node->inputs, is_known);
    auto* append = std::get_if<ir::AppendOp>(&node->op);
    if (append == nullptr || !append->stays_on_device) continue;
    Value past = ir::PastOf(*node);
    append->in_place = (past == nullptr || past->uses == 1) && is_known(ir::StartsOf(*node));
  }
}

void ExpandAppends(ir::Graph& graph) {
  ir::Rewrite(graph, [](ir::Builder& builder, Value node) {
    const auto* append = node->As<ir::AppendOp>();
    return append == nullptr || append->in_place ? nullptr : ir::ExpandAppend(builder, *node);
  });
}

}  // namespace onnxcl::passes
