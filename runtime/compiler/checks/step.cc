#include "runtime/compiler/checks/step.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "runtime/base/error.h"

namespace onnxcl::compiler {
namespace {

void AddSites(const planner::Site& site, std::vector<const planner::Site*>& sites) {
  for (const planner::Site& claimed : site.claimed) AddSites(claimed, sites);
  sites.push_back(&site);
}

// An Append stores only its new entries, so those are taken for its output.
planner::Site AsStored(const planner::Site& site) {
  planner::Site stored = {site.node, site.inputs, site.output};
  for (const planner::Site& claimed : site.claimed) stored.claimed.push_back(AsStored(claimed));
  const auto* append = site.node.As<ir::AppendOp>();
  if (append == nullptr) return stored;
  planner::Operand& output = stored.output;
  const int64_t start = append->start.actual();
  const int64_t room = output.shape[append->axis].actual() - start;
  output.shape[append->axis] = std::min(room, site.node.domain[append->axis].actual());
  output.offset = output.offset.actual() + start * output.strides[append->axis].actual();
  return stored;
}

}  // namespace

std::vector<const planner::Site*> Step::Sites() const {
  std::vector<const planner::Site*> sites;
  AddSites(site, sites);
  return sites;
}

std::vector<const ocl::ProgramSource*> Step::Programs() const {
  std::vector<const ocl::ProgramSource*> programs;
  programs.reserve(launches.size());
  for (const planner::Launch* launch : launches) programs.push_back(launch->program.get());
  return programs;
}

std::string Step::Describe() const {
  std::vector<std::string> kernels;
  for (const planner::Launch* launch : launches) {
    const std::string name = absl::StrCat(launch->variant, " (", launch->program->kernel_name, ")");
    if (std::ranges::count(kernels, name) == 0) kernels.push_back(name);
  }
  return absl::StrCat(absl::StrJoin(kernels, " with "), " for ",
                      ir::Describe(launches.back()->origins));
}

PlanInSteps::PlanInSteps(ir::Graph& graph, ops::PlanOptions options) {
  std::set<std::string> features;
  options.probe = [&, probe = options.probe](const std::string& feature) {
    if (probe && !probe(feature)) return false;
    features.insert(feature);
    return true;
  };
  std::vector<size_t> step_of_launch;
  options.see_site = [&](const planner::Site& site, int launches) {
    if (launches == step_of_launch.size()) return;
    step_of_launch.resize(launches, steps.size());
    steps.push_back({AsStored(site), {}, std::exchange(features, {})});
  };
  plan = ops::PlanGraph(graph, options);

  // A launch outside every step would go unchecked.
  ONNXCL_ASSERT(step_of_launch.size() == plan->preparation.size() + plan->launches.size());
  for (const auto* launches : {&plan->preparation, &plan->launches}) {
    for (const planner::Launch& launch : *launches) {
      steps[step_of_launch[launch.number]].launches.push_back(&launch);
    }
  }
  for (Step& step : steps) std::ranges::sort(step.launches, {}, &planner::Launch::number);
}

}  // namespace onnxcl::compiler
