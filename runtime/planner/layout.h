#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "runtime/planner/plan_builder.h"

namespace onnxcl::planner {

// Decides where each value lives and in what axis order. Shapes keep ONNX's order; only strides
// change. Windows are channels-last, other nodes follow their operands, and views are free. Where
// it can, a node writes straight into the concatenation or graph output that it is bound for, or in
// the order that makes a later reshape free.
class Layout {
 public:
  // `schedule` is from Graph::Schedule.
  Layout(const ir::Graph& graph, const std::vector<ir::Value>& schedule, PlanBuilder& plan);

  // Call in schedule order. False for a node that needs no launch.
  bool Place(ir::Value node);
  const Operand& of(ir::Value node) const { return *placed_[node->id]; }
  const Operand& graph_output(int index) const { return outputs_[index]; }
  // Where input `index` of a Concat belongs.
  Operand ConcatPart(const ir::Node& concat, int index) const;

 private:
  // Nodes to place, each with its axis order. Each waits for the concatenation after it.
  using Waiting = std::vector<std::pair<ir::Value, std::vector<int>>>;
  struct Parts {
    // Along the axis, for each input.
    std::vector<Dim> starts;
    // The first index of each.
    std::unordered_map<const ir::Node*, int> index_of;
  };

  const Parts& PartsOf(const ir::Node& concat) const;
  Operand AppendedPart(const ir::Node& append) const;
  std::vector<int> NaturalOrder(ir::Value node) const;
  void Settle(ir::Value node);
  std::optional<Operand> OrderForSharedReshape(ir::Value node, const Operand& natural) const;
  // These give nothing, and add to `waiting`, if a concatenation must be placed first.
  std::optional<Operand> Destination(ir::Value node, const std::vector<int>& order,
                                     Waiting& waiting);
  std::optional<Operand> Container(ir::Value value, const std::vector<int>& order,
                                   Waiting& waiting);

  PlanBuilder& plan_;
  std::vector<std::optional<Operand>> placed_;
  std::vector<std::vector<ir::Value>> readers_;
  std::vector<int> output_index_;
  std::vector<Operand> outputs_;
  mutable std::unordered_map<const ir::Node*, Parts> parts_;
};

}  // namespace onnxcl::planner
