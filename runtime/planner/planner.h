#pragma once

#include <memory>
#include <vector>

#include "runtime/planner/plan_builder.h"

namespace onnxcl::planner {

// A node with its operands in place.
struct Site {
  const ir::Node& node;
  std::vector<Operand> inputs;
  Operand output;
};

// Turns primitives into launches.
class Operators {
 public:
  virtual ~Operators() = default;

  // For any primitive but inputs, constants, views and Concat, which the planner handles.
  virtual void Emit(const Site& site, PlanBuilder& plan) = 0;
  // Between operands of one shape.
  virtual void Copy(const Operand& from, const Operand& to, PlanBuilder& plan) = 0;
};

std::shared_ptr<const Plan> MakePlan(ir::Graph& graph, Operators& operators);

}  // namespace onnxcl::planner
