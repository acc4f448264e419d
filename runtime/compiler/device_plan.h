#pragma once

#include <functional>
#include <memory>

#include "ops/cl/plan_graph.h"
#include "runtime/cl/device.h"

namespace onnxcl::compiler {

class FeatureProbes;

// As ops::PlanGraph, but plans again with smaller work-groups for nodes whose kernels need that.
// `checkpoint` is called now and then, and may throw to give up. With `probes`, those decide which
// features are used.
std::shared_ptr<const planner::Plan> PlanForDevice(const ocl::Device& device, ir::Graph& graph,
                                                   ops::PlanOptions options,
                                                   const std::function<void()>& checkpoint = {},
                                                   FeatureProbes* probes = nullptr);

planner::Choice ChoiceOf(const planner::Launch& launch);
// Whether some launch has this variant, with at least these parameters.
bool Uses(const planner::Plan& plan, const planner::Choice& choice);

}  // namespace onnxcl::compiler
