#include "runtime/executor/shared_plan.h"

#include "runtime/cl/program_cache.h"

namespace onnxcl::executor {

std::vector<const ocl::Program*> BuildPrograms(const ocl::Device& device, const planner::Plan& plan,
                                               const std::function<void()>& checkpoint) {
  std::vector<const ocl::ProgramSource*> sources;
  for (const auto* launches : {&plan.launches, &plan.preparation}) {
    for (const planner::Launch& launch : *launches) sources.push_back(launch.program.get());
  }
  return device.programs().GetAll(sources, checkpoint);
}

SharedPlan::SharedPlan(std::shared_ptr<const planner::Plan> plan, WeightStore& store)
    : SharedPlan(std::move(plan)) {
  store_ = &store;
}

SharedPlan::SharedPlan(std::shared_ptr<const planner::Plan> plan)
    : plan_(std::move(plan)), resident_weights_(ResidentWeights(*plan_)) {}

const std::vector<Weight>& SharedPlan::Weights(Span<int64_t> dims, ocl::Queue& queue) const {
  const std::lock_guard lock(mutex_);
  if (!weights_) weights_ = store_->Load(*plan_, dims, queue);
  return *weights_;
}

}  // namespace onnxcl::executor
