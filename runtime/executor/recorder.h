#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <unordered_set>
#include <vector>

#include "runtime/executor/binding.h"
#include "runtime/executor/run_options.h"
#include "runtime/executor/shared_plan.h"

namespace onnxcl::executor {

std::vector<NodeName> NamesOf(const ir::Origins& origins);

// Fills the report of one run. Without a report it only counts steps.
class Recorder {
 public:
  explicit Recorder(RunReport* report = nullptr);

  // The event, if any, is read by ReadEvents. A slice is a step, with its `share` of the work.
  void AddLaunch(const planner::Launch& launch, Span<int64_t> dims, ocl::Owned<cl_event> event,
                 double share = 1);
  // Adds the plan's launches as if they had run. Its outputs have types and extents but no
  // elements.
  std::vector<Tensor> Describe(const planner::Plan& plan, Span<int64_t> dims);
  void AddChain(Span<planner::Launch> launches, Span<int64_t> dims);
  void AddHostNode(const ir::Origin& origin);
  // Also lists the launches that prepare its weights.
  void AddMemory(const std::shared_ptr<const SharedPlan>& plan, const Binding& binding);
  void AddCompileTime(std::chrono::steady_clock::duration time);
  void AddCompiledGraph();
  // The host waits for the latest launch.
  void MarkWait();
  void SetWaits(int64_t waits);
  // Once all launches so far have ended.
  void ReadEvents();

  int64_t steps() const { return steps_; }

 private:
  RunReport* report_;
  int64_t steps_ = 0;
  std::vector<std::pair<int64_t, ocl::Owned<cl_event>>> events_;
  std::optional<uint64_t> first_start_ns_;
  std::unordered_set<std::shared_ptr<const SharedPlan>> plans_;
  // Views into `plans_`.
  std::unordered_set<std::string_view> weight_keys_;
  int64_t input_output_bytes_ = 0;
};

}  // namespace onnxcl::executor
