#include "runtime/planner/cache_updates.h"

#include "runtime/ir/append.h"

namespace onnxcl::planner {

CacheUpdates::CacheUpdates(const ir::Graph& graph) : evaluator(graph.evaluator()) {
  for (int output = 0; output < graph.outputs.size(); ++output) {
    const ir::Node& node = *graph.outputs[output];
    const auto* op = node.As<ir::AppendOp>();
    if (op == nullptr) continue;
    updates.push_back({.op = *op,
                       .output = output,
                       .past = op->has_past ? ir::PastOf(node)->As<ir::InputOp>()->index : 0,
                       .starts = op->has_starts ? starts.Add(ir::StartsOf(node)) : 0,
                       .count = node.domain[op->axis],
                       .capacity = CapacityOf(node),
                       .origins = node.origins});
  }
}

Dim CapacityOf(const ir::Node& append) {
  constexpr int64_t kLeastCapacity = 16;
  const int axis = append.As<ir::AppendOp>()->axis;
  const Dim extent = append.shape[axis];
  const ir::Node* past = ir::PastOf(append);
  if (past != nullptr && Same(past->shape[axis], extent)) return extent;
  return BitCeil(CeilDiv(extent, kLeastCapacity)) * kLeastCapacity;
}

}  // namespace onnxcl::planner
