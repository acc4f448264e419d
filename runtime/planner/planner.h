#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "runtime/planner/plan_builder.h"

namespace onnxcl::planner {

// A node with its operands in place.
struct Site {
  const ir::Node& node;
  std::vector<Operand> inputs;
  Operand output;
  // Those that the node claimed and that no launch has computed yet, in the schedule's order.
  std::vector<Site> claimed;
};

// Turns primitives into launches.
class Operators {
 public:
  virtual ~Operators() = default;

  // Earlier nodes whose work the kernel for `node` may do itself. Each goes to its first claimant,
  // whose Emit must then compute it, within its own kernel or before it. A result that no launch
  // names takes no memory.
  virtual std::vector<ir::Value> Claim(const ir::Node& /*node*/) { return {}; }
  // For any primitive but inputs, constants, views and Concat, which the planner handles.
  virtual void Emit(const Site& site, PlanBuilder& plan) = 0;
  // Between operands of one shape.
  virtual void Copy(const Operand& from, const Operand& to, PlanBuilder& plan) = 0;
  // After the last launch.
  virtual std::optional<Chaining> Chains() { return std::nullopt; }
};

// Calls `emit`, whose launches compute the site: they get its origins, and its result a watchpoint.
void AddLaunchesOf(const Site& site, PlanBuilder& plan, const std::function<void()>& emit);

std::shared_ptr<const Plan> MakePlan(ir::Graph& graph, Operators& operators);

}  // namespace onnxcl::planner
