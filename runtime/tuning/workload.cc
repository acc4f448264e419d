#include "runtime/tuning/workload.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "runtime/base/digest.h"
#include "runtime/executor/plan_runner.h"

namespace onnxcl::tuning {

Workload::Workload(const ocl::Device& device, compiler::KernelChecks& checks,
                   const ModelOptions& options, const RecordedGraph& recorded)
    : device_(device),
      checks_(checks),
      options_{.device = device.info(), .model = options},
      recorded_(recorded) {
  for (ir::Value node : recorded.graph->Schedule()) node->name = absl::StrCat("node", node->id);
  ops::PlanOptions watching = options_;
  watching.chooser = [this](const planner::Decision& decision) {
    NoteSite(decision);
    return std::nullopt;
  };
  default_plan_ = checks.Plan(*recorded.graph, watching);
  TimeSites();
}

void Workload::NoteSite(const planner::Decision& decision) {
  if (decision.node == nullptr) return;
  Site site{decision.node->name, decision.key, decision.preferred};
  // When the graph is planned again, the last time counts.
  std::erase_if(sites_, [&](const Site& s) { return s.node == site.node && s.key == site.key; });
  if (std::ranges::none_of(
          sites_, [&](const Site& s) { return s.key == site.key && !s.candidates.empty(); })) {
    site.candidates = decision.candidates();
  }
  sites_.push_back(std::move(site));
}

void Workload::TimeSites() {
  const std::vector<double> times =
      executor::PlanRunner(device_, default_plan_, recorded_.inputs, {.guard = false}).Time(3);
  const auto runs = static_cast<double>(recorded_.runs);
  milliseconds_ = std::accumulate(times.begin(), times.end(), 0.0) * runs;
  for (Site& site : sites_) {
    const LaunchRange range = LaunchesOf(*default_plan_, site.node);
    for (int i = range.begin; i < range.end; ++i) {
      site.milliseconds += times[i] * runs;
      site.programs += Digest(default_plan_->launches[i].program->text);
      site.claimant = default_plan_->launches[i].node;
    }
  }
  // Constant nodes run only once.
  std::erase_if(sites_, [](const Site& site) { return site.programs.empty(); });
}

void Workload::CaptureInputsOf(Span<std::string> nodes) {
  if (!nodes.empty()) captures_ = Capture(device_, *default_plan_, recorded_.inputs, nodes);
}

std::shared_ptr<const planner::Plan> Workload::Plan(const Overrides& overrides) {
  ops::PlanOptions options = options_;
  options.chooser = [&](const planner::Decision& decision) -> std::optional<planner::Choice> {
    if (decision.node == nullptr) return std::nullopt;
    const auto found = overrides.find({decision.node->name, decision.key});
    return found == overrides.end() ? std::nullopt : std::optional(found->second);
  };
  options.probe = [this](const std::string& feature) { return checks_.Allows(feature); };
  return ops::PlanGraph(*recorded_.graph, options);
}

Excerpt Workload::Cut(const planner::Plan& plan, const std::string& node) const {
  return MakeExcerpt(plan, node, recorded_.inputs, captures_);
}

}  // namespace onnxcl::tuning
