#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "runtime/compiler/tuning_file.h"
#include "runtime/planner/plan.h"

namespace onnxcl::compiler {

// A model's tuning results, and whether they make a difference. Thread-safe.
class AppliedTuning {
 public:
  using Planning = std::function<std::shared_ptr<const planner::Plan>(planner::Chooser)>;

  // Warns if the options name a file that has nothing for the device.
  AppliedTuning(const ocl::Device& device, const ModelOptions& options);

  void Reload(const ModelOptions& options);
  // Calls `planning` with a chooser that gives the results.
  std::shared_ptr<const planner::Plan> Plan(const Planning& planning);
  // Warns, once, if the options name a file and there are plans, of which none uses a result.
  void WarnIfUnused();

 private:
  const ocl::Device& device_;
  std::string named_file_;

  std::mutex mutex_;
  std::shared_ptr<const TunedChoices> choices_;
  bool has_planned_ = false;
  bool has_matched_ = false;
  bool is_settled_ = false;
};

}  // namespace onnxcl::compiler
