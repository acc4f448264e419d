#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/base/options.h"
#include "runtime/cl/device_info.h"
#include "runtime/ir/graph.h"
#include "runtime/planner/planner.h"
#include "runtime/planner/selection.h"

namespace onnxcl::ops {

struct PlanOptions {
  ocl::DeviceInfo device;
  ModelOptions model;
  // Whether an optional instruction set works on the device. Unset: whatever it advertises does.
  std::function<bool(const std::string& feature)> probe;
  // Sees each choice of kernel, and may overrule it: for tuning files and the tuner.
  planner::Chooser chooser;
  // By Launch::node: the largest work-group, for nodes whose kernels allow less than the device.
  std::map<int, int64_t> group_limits;
  // Sees each site once it is emitted, with the number of launches so far. A copy is a Broadcast.
  std::function<void(const planner::Site& site, int launches)> see_site;
};

// Every variant that can be forced.
std::vector<std::string> VariantNames();

// Plans a graph that has been through passes::Optimize. It may add nodes and guards.
std::shared_ptr<const planner::Plan> PlanGraph(ir::Graph& graph, const PlanOptions& options);

}  // namespace onnxcl::ops
