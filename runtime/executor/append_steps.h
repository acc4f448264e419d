#pragma once

#include <functional>
#include <vector>

#include "runtime/executor/cache_version.h"
#include "runtime/ir/backend.h"
#include "runtime/planner/cache_updates.h"
#include "runtime/planner/plan.h"

namespace onnxcl::executor {

// The plan's cache updates, in their order, for one run. Throws kInvalidInput for entries that
// would not fit, so that no launch has to check.
std::vector<AppendStep> AppendSteps(const planner::Plan& plan, const ir::GraphRun& run,
                                    const std::function<Tensor(const Tensor&)>& to_host);

}  // namespace onnxcl::executor
