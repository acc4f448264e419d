#pragma once

#include "ops/cl/plan_graph.h"
#include "runtime/cl/device.h"

namespace onnxcl::compiler {

// Whether a built kernel may allow only smaller work-groups than the device does.
bool KernelsLimitGroupSize(const ocl::Device& device);
// If so, builds the plan's kernels and puts the limits that it breaks in `options`. True if there
// are any, so that the graph must be planned again.
bool NarrowGroups(const ocl::Device& device, const planner::Plan& plan, ops::PlanOptions& options);

planner::Choice ChoiceOf(const planner::Launch& launch);
// Whether some launch has this variant, with at least these parameters.
bool Uses(const planner::Plan& plan, const planner::Choice& choice);

}  // namespace onnxcl::compiler
