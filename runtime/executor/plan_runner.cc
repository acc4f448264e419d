#include "runtime/executor/plan_runner.h"

#include <algorithm>
#include <utility>

namespace onnxcl::executor {

PlanRunner::PlanRunner(const ocl::Device& device, std::shared_ptr<const planner::Plan> plan,
                       Span<Tensor> inputs, const Options& options)
    : weights_(device, options.guard),
      plan_(std::make_shared<SharedPlan>(std::move(plan), weights_)),
      inputs_(inputs.begin(), inputs.end()),
      dims_(options.dims),
      executor_(device, {}, cancelled_, options.guard) {
  const auto& symbols = plan_->plan().symbols;
  if (dims_.empty() && symbols != nullptr) dims_ = symbols->ActualValues();
}

PlanRunner::PlanRunner(const ocl::Device& device, std::shared_ptr<const planner::Plan> plan,
                       Span<Tensor> inputs)
    : PlanRunner(device, std::move(plan), inputs, Options()) {}

std::vector<Tensor> PlanRunner::Run() { return RunOnce({}, /*to_host=*/true); }

std::vector<double> PlanRunner::Time(int runs) {
  std::vector<RunReport> reports(std::max(runs, 1));
  RunOnce({.profile = true, .report = reports.data()}, /*to_host=*/false);
  for (RunReport& report : reports) RunOnce({.profile = true, .report = &report}, false);
  std::vector<double> medians;
  size_t step = 0;
  for (const planner::Launch& launch : plan_->plan().launches) {
    std::vector<double> times(reports.size());
    if (HasWork(launch, dims_)) {
      for (size_t i = 0; i < times.size(); ++i) times[i] = reports[i].steps[step].duration_ms;
      ++step;
    }
    std::ranges::sort(times);
    medians.push_back(times[times.size() / 2]);
  }
  return medians;
}

std::vector<Tensor> PlanRunner::RunOnce(const RunOptions& options, bool to_host) {
  Recorder recorder(options.report);
  executor_.Begin(options, recorder);
  try {
    std::vector<Tensor> inputs;
    for (const Tensor& input : inputs_) inputs.push_back(executor_.ToDevice(input));
    std::vector<Tensor> outputs = executor_.Run(
        plan_, {inputs, dims_, std::vector<bool>(plan_->plan().outputs.size(), to_host)});
    executor_.End();
    inputs_ = std::move(inputs);
    return outputs;
  } catch (...) {
    executor_.Abandon();
    throw;
  }
}

}  // namespace onnxcl::executor
