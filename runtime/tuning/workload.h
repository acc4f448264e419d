#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "runtime/compiler/checks/kernel_checks.h"
#include "runtime/planner/selection.h"
#include "runtime/tuning/excerpt.h"

namespace onnxcl::tuning {

// An optimised graph as a model's run used it.
struct RecordedGraph {
  std::shared_ptr<ir::Graph> graph;
  // On the host, in the sizes that the graph was compiled for.
  std::vector<Tensor> inputs;
  int64_t runs = 0;
};

// A recorded graph, timed with the default kernels, from which single nodes can be cut.
class Workload {
 public:
  // A node's choice of kernel for one problem.
  struct Site {
    std::string node;
    std::string key;
    planner::Choice preferred;
    // Only at the first site with each key.
    std::vector<planner::Choice> candidates;
    // Of all the node's launches, in all runs of the graph.
    double milliseconds = 0;
    // Equal for nodes that run the same programs.
    std::string programs;
    // Equal for nodes that one kernel might compute together.
    int claimant = 0;
  };
  // By node and key.
  using Overrides = std::map<std::pair<std::string, std::string>, planner::Choice>;

  // Renames the graph's nodes. All the arguments must outlive this.
  Workload(const ocl::Device& device, compiler::KernelChecks& checks, const ModelOptions& options,
           const RecordedGraph& recorded);

  const std::vector<Site>& sites() const { return sites_; }
  double milliseconds() const { return milliseconds_; }

  // Must come before Cut for these nodes.
  void CaptureInputsOf(Span<std::string> nodes);
  std::shared_ptr<const planner::Plan> Plan(const Overrides& overrides);
  Excerpt Cut(const planner::Plan& plan, const std::string& node) const;
  Excerpt CutDefault(const std::string& node) const { return Cut(*default_plan_, node); }

 private:
  void NoteSite(const planner::Decision& decision);
  void TimeSites();

  const ocl::Device& device_;
  compiler::KernelChecks& checks_;
  ops::PlanOptions options_;
  const RecordedGraph& recorded_;
  std::shared_ptr<const planner::Plan> default_plan_;
  std::vector<Site> sites_;
  double milliseconds_ = 0;
  Captures captures_;
};

}  // namespace onnxcl::tuning
