#include "runtime/executor/append_steps.h"

#include "runtime/base/error.h"
#include "runtime/planner/plan_queries.h"

namespace onnxcl::executor {

std::vector<AppendStep> AppendSteps(const planner::Plan& plan, const ir::GraphRun& run,
                                    const std::function<Tensor(const Tensor&)>& to_host) {
  if (plan.cache_updates == nullptr) return {};
  const planner::CacheUpdates& caches = *plan.cache_updates;
  const std::vector<Tensor> starts = caches.starts.Run(
      caches.evaluator, [&](int input) { return to_host(run.inputs[input]); }, run.dims);
  std::vector<AppendStep> steps;
  steps.reserve(caches.updates.size());
  for (const planner::CacheUpdate& update : caches.updates) {
    const ir::AppendOp& op = update.op;
    const planner::TensorType& type = plan.outputs[update.output];
    AppendStep& step =
        steps.emplace_back(AppendStep{.dtype = op.declared,
                                      .extents = planner::ExtentsIn(type.shape, run.dims),
                                      .axis = op.axis,
                                      .stored = type.dtype,
                                      .capacity = update.capacity.In(run.dims),
                                      .count = update.count.In(run.dims),
                                      .keeps_rest = op.keeps_rest});
    step.starts = op.has_starts
                      ? starts[update.starts].ToInts()
                      : Positions(EntryShape(step.extents, op.axis).batch, op.start.In(run.dims));
    const int64_t past_end = op.has_past ? run.inputs[update.past].extents()[op.axis] : 0;
    for (const int64_t start : step.starts) {
      const int64_t end = start + (op.wraps ? 1 : step.count);
      if (start >= 0 && start <= past_end && end <= step.extents[op.axis]) continue;
      Fail(ErrorKind::kInvalidInput, ir::Describe(update.origins), ": index out of range");
    }
  }
  return steps;
}

}  // namespace onnxcl::executor
