#include "runtime/compiler/device_plan.h"

#include <algorithm>
#include <bit>
#include <map>

#include "ops/cl/targets/target.h"
#include "runtime/base/error.h"
#include "runtime/executor/shared_plan.h"

namespace onnxcl::compiler {
namespace {

// By Launch::node, the lowest limit among its kernels that cannot run their launch's work-group.
std::map<int, int64_t> BrokenLimits(const planner::Plan& plan, Span<const ocl::Program*> programs) {
  std::map<int, int64_t> limits;
  const auto* program = programs.begin();
  for (const auto* launches : {&plan.launches, &plan.preparation}) {
    for (const planner::Launch& launch : *launches) {
      const int64_t limit = (*program++)->max_work_group_size();
      if (launch.local[0] * launch.local[1] * launch.local[2] <= limit) continue;
      int64_t& lowest = limits.try_emplace(launch.node, limit).first->second;
      lowest = std::min(lowest, limit);
    }
  }
  return limits;
}

}  // namespace

bool KernelsLimitGroupSize(const ocl::Device& device) {
  return ops::IdentifyTarget(device.info(), "").policy.driver.kernels_limit_group_size;
}

bool NarrowGroups(const ocl::Device& device, const planner::Plan& plan, ops::PlanOptions& options) {
  if (!KernelsLimitGroupSize(device)) return false;
  const std::map<int, int64_t> limits = BrokenLimits(plan, executor::BuildPrograms(device, plan));
  for (const auto& [node, limit] : limits) {
    int64_t& allowed =
        options.group_limits.try_emplace(node, options.device.max_work_group_size).first->second;
    if (limit < 1 || limit >= allowed) {
      Fail(ErrorKind::kDevice, "a kernel needs larger work-groups than the ", limit, " that ",
           device.info().name, " allows it");
    }
    allowed = static_cast<int64_t>(std::bit_floor<uint64_t>(limit));
    device.Log(LogLevel::kInfo,
               absl::StrCat("planning a node again for work-groups of at most ", allowed));
  }
  return !limits.empty();
}

planner::Choice ChoiceOf(const planner::Launch& launch) {
  if (launch.parameters.empty()) return {launch.variant};
  return planner::Choice::Parse(absl::StrCat(launch.variant, ":", launch.parameters));
}

bool Uses(const planner::Plan& plan, const planner::Choice& choice) {
  return std::ranges::any_of(plan.launches, [&](const planner::Launch& launch) {
    return launch.variant == choice.variant &&
           std::ranges::includes(ChoiceOf(launch).parameters, choice.parameters);
  });
}

}  // namespace onnxcl::compiler
