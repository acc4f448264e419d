#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "runtime/executor/weights.h"

namespace onnxcl::executor {

// Builds the programs of `plan.launches` and then those of `plan.preparation`, in that order.
std::vector<const ocl::Program*> BuildPrograms(const ocl::Device& device, const planner::Plan& plan,
                                               const std::function<void()>& checkpoint = {});

// A plan, with what all the contexts that run it have in common. Thread-safe.
class SharedPlan {
 public:
  SharedPlan(std::shared_ptr<const planner::Plan> plan, WeightStore& store);
  // One that is only reported, and never run.
  explicit SharedPlan(std::shared_ptr<const planner::Plan> plan);

  const planner::Plan& plan() const { return *plan_; }
  const std::shared_ptr<const planner::Plan>& shared_plan() const { return plan_; }
  const std::vector<int>& resident_weights() const { return resident_weights_; }
  // By storage. The first call loads them.
  const std::vector<Weight>& Weights(Span<int64_t> dims, ocl::Queue& queue) const;

 private:
  std::shared_ptr<const planner::Plan> plan_;
  WeightStore* store_ = nullptr;
  std::vector<int> resident_weights_;
  mutable std::mutex mutex_;
  mutable std::optional<std::vector<Weight>> weights_;
};

}  // namespace onnxcl::executor
