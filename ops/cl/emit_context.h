#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ops/cl/plan_graph.h"
#include "ops/cl/sizes.h"
#include "ops/cl/targets/target.h"
#include "ops/codegen/kernel.h"
#include "runtime/planner/operand.h"

namespace onnxcl::ops {

using planner::Choice;
using planner::Site;

// The kernels that could serve one problem.
struct Alternatives {
  // See ProblemKey. Asked only for a chooser, since reading sizes leaves guards.
  std::function<std::string()> key;
  Choice preferred;
  std::function<std::vector<Choice>()> candidates;
  // Fills in the parameters that a choice leaves out. Empty if it is not legal for the problem.
  std::function<std::optional<Choice>(const Choice&)> complete;
};

// `defaults` with the parameters of `given`; empty if one of those is not among them.
std::optional<Choice> Overridden(Choice defaults, const Choice& given);

// Names a problem in tuning files, as docs/tuning.md describes. `outline` is the whole key of
// format 1 and must never change: whatever else tells problems apart goes in `details`.
std::string ProblemKey(const std::string& outline, const std::string& details);
// Sizes for a key: "1x~64x8", where ~ marks one that stands for a class of sizes.
std::string KeySizes(const Shape& sizes);

// What operators work with while they plan one node.
struct EmitContext {
  const PlanOptions& options;
  const Target& target;
  CodeEnvironment& code;
  planner::PlanBuilder& plan;
  // Null in a plain copy.
  const ir::Node* node;

  const TargetPolicy& policy() const { return target.policy; }
  Kernel NewKernel(const std::string& name) const { return {code, plan, name}; }
  // A forced variant, else the chooser's answer, else the preferred one.
  Choice Choose(const Alternatives& alternatives) const;
  // Asks PlanOptions::probe.
  bool Works(const std::string& feature) const;
  // The node's, without half arithmetic unless the target has it and it works on the device.
  ir::Numerics Numerics() const;
  // The largest power of two up to `wanted` that the target allows as a work-group size.
  int GroupSize(int64_t wanted) const;
  // See TargetPolicy::most_items_in_shared_program.
  bool SharesProgram(Dim items) const;
  // Launches a kernel whose work-items are independent, and gives it their number as `items`.
  void LaunchItems(Kernel& kernel, const Choice& choice, Dim items) const;
  // The `bits` for VectorWidth, in a launch that stores so many `elements`.
  int LaneBits(DType dtype, Dim elements) const;
  // How many elements of `bits` each, out of `extent` neighbours, a work-item should take at once.
  int VectorWidth(Dim extent, int bits) const;
};

}  // namespace onnxcl::ops
