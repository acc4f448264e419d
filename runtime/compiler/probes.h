#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "ops/cl/plan_graph.h"
#include "ops/cl/targets/features.h"
#include "runtime/cl/device.h"
#include "runtime/compiler/problem.h"

namespace onnxcl::compiler {

// Finds out whether optional instruction sets work, by small products with known answers. Verdicts
// are kept in the device's cache folder. Thread-safe.
class FeatureProbes {
 public:
  explicit FeatureProbes(const ocl::Device& device) : device_(device) {}

  // Plans with every feature that has not failed, then checks those that planning asked about, and
  // plans again if one fails. That way all the programs are built at the same time.
  std::shared_ptr<const planner::Plan> Plan(ir::Graph& graph, ops::PlanOptions options);

 private:
  bool HasFailed(const std::string& feature);
  // False if one of them is dropped.
  bool Check(const std::set<std::string>& features, const ops::PlanOptions& options,
             const planner::Plan& waiting);

  const ocl::Device& device_;
  std::mutex mutex_;
  std::map<std::string, bool> works_;
};

// The problem that a probe runs.
Problem SmallGemm(const ops::Feature::Exercise& exercise);

}  // namespace onnxcl::compiler
