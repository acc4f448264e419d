#pragma once

#include <map>
#include <memory>
#include <string>

#include "runtime/cl/device.h"
#include "runtime/planner/plan.h"

// One node's launches, cut out of a plan to run by themselves on the data and layout that they have
// in the whole. Every node of the graph must have a name of its own, and so a Watchpoint.
namespace onnxcl::tuning {

struct LaunchRange {
  int begin = 0;
  int end = 0;
};

// With those of the nodes that it claimed, so that one kernel for all compares with several. Empty
// if the node has no launch in a run.
LaunchRange LaunchesOf(const planner::Plan& plan, const std::string& node);

// Storages' bytes, by the name of a node that lies in them.
using Captures = std::map<std::string, Tensor>;

// Runs the plan, and keeps what the nodes' launches read from earlier ones.
Captures Capture(const ocl::Device& device, const planner::Plan& plan, Span<Tensor> inputs,
                 Span<std::string> nodes);

struct Excerpt {
  // It has no inputs, and its one output is the storage that the node writes.
  std::shared_ptr<const planner::Plan> plan;
  // The node's launches start here. Earlier ones stand in for data that could not be captured.
  int first_launch = 0;
};

// `captures` may come from a plan of the same graph with other choices of kernels.
Excerpt MakeExcerpt(const planner::Plan& plan, const std::string& node, Span<Tensor> inputs,
                    const Captures& captures);

}  // namespace onnxcl::tuning
