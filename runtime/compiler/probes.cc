#include "runtime/compiler/probes.h"

#include <algorithm>

#include "ops/cl/targets/features.h"
#include "runtime/base/atomic_file.h"
#include "runtime/base/digest.h"
#include "runtime/base/error.h"
#include "runtime/compiler/device_plan.h"
#include "runtime/compiler/problem.h"
#include "runtime/executor/plan_runner.h"
#include "runtime/executor/shared_plan.h"

namespace onnxcl::compiler {
namespace {

constexpr size_t kLargestVerdictFile = 1024;

std::string EncodeVerdict(const std::string& feature, bool works) {
  return absl::StrCat("onnxcl feature 1\n", feature, works ? " works\n" : " fails\n");
}

std::optional<bool> DecodeVerdict(const std::string& feature, const std::string& file) {
  for (const bool works : {false, true}) {
    if (file == EncodeVerdict(feature, works)) return works;
  }
  return std::nullopt;
}

// The check of one feature.
class Probe {
 public:
  // `allowed` are the features that its plans may use.
  Probe(const ocl::Device& device, const ops::Feature& feature, const ocl::DeviceInfo& info,
        const std::set<std::string>& allowed)
      : device_(&device), feature_(&feature), options_{.device = info} {
    options_.probe = [allowed](const std::string& name) { return allowed.contains(name); };
    for (const ops::Feature::Exercise& exercise : feature.exercises) {
      const Instance instance(SmallGemm(exercise));
      plans_.push_back(ops::PlanGraph(*instance.graph, OptionsFor(exercise)));
    }
    if (!device.options().cache_dir.empty()) {
      path_ = absl::StrCat(device.options().cache_dir, "/features/", name(), "-", Key());
    }
    const std::optional<std::string> file = TryReadFile(path_, kLargestVerdictFile);
    if (file) remembered_ = DecodeVerdict(name(), *file);
  }

  const char* name() const { return feature_->name; }
  bool is_remembered() const { return remembered_.has_value(); }
  const std::vector<std::shared_ptr<const planner::Plan>>& plans() const { return plans_; }

  // Why the feature cannot be used; empty if it can.
  std::string Failure() const {
    if (remembered_) {
      return *remembered_ ? "" : absl::StrCat("it failed before; delete ", path_, " to try again");
    }
    std::string failure;
    for (const ops::Feature::Exercise& exercise : feature_->exercises) {
      if (failure.empty()) failure = Run(exercise);
    }
    Remember(failure.empty());
    return failure;
  }

 private:
  ops::PlanOptions OptionsFor(const ops::Feature::Exercise& exercise) const {
    ops::PlanOptions options = options_;
    options.model.forced_variants = {exercise.choice};
    return options;
  }

  // A new driver or a changed kernel gets a new verdict.
  std::string Key() const {
    const ocl::DeviceInfo& info = device_->info();
    std::string text = absl::StrCat(info.name, "\n", info.vendor, "\n", info.version, "\n",
                                    info.driver_version, "\n", info.platform_version, "\n");
    for (const auto& plan : plans_) {
      for (const planner::Launch& launch : plan->launches) text += launch.program->text;
    }
    return Digest(text);
  }

  std::string Run(const ops::Feature::Exercise& exercise) const {
    try {
      const Instance instance(SmallGemm(exercise));
      const Tensor expected = instance.Reference();
      const auto plan = PlanForDevice(*device_, *instance.graph, OptionsFor(exercise));
      if (!Uses(*plan, planner::Choice::Parse(exercise.choice))) {
        return absl::StrCat(exercise.choice, " does not fit the device");
      }
      const Tensor result = executor::PlanRunner(*device_, plan, instance.inputs).Run().front();
      if (LargestError(result, expected) <= AllowedError(result.dtype(), exercise.precision)) {
        return "";
      }
      return absl::StrCat(exercise.choice, " gave a wrong answer");
    } catch (const Error& error) {
      return error.what();
    }
  }

  void Remember(bool works) const {
    if (path_.empty()) return;
    try {
      WriteFileAtomically(path_, EncodeVerdict(name(), works), Durability::kProcessExit);
    } catch (const Error& error) {
      device_->Log(LogLevel::kInfo, error.what());
    }
  }

  const ocl::Device* device_;
  const ops::Feature* feature_;
  ops::PlanOptions options_;
  std::vector<std::shared_ptr<const planner::Plan>> plans_;
  std::string path_;
  std::optional<bool> remembered_;
};

// Only to save time: whoever needs a program that fails here meets the failure again.
void BuildAhead(const ocl::Device& device, const std::vector<Probe>& probes,
                const planner::Plan& waiting) {
  planner::Plan all;
  const auto add = [&](const planner::Plan& plan) {
    std::ranges::copy(plan.launches, std::back_inserter(all.launches));
    std::ranges::copy(plan.preparation, std::back_inserter(all.launches));
  };
  for (const Probe& probe : probes) {
    if (probe.is_remembered()) continue;
    for (const auto& plan : probe.plans()) add(*plan);
  }
  if (all.launches.empty()) return;
  add(waiting);
  try {
    executor::BuildPrograms(device, all);
  } catch (const Error&) {
    return;
  }
}

}  // namespace

// In whole vectors and with b laid out as the variant reads it, so that few programs are needed.
Problem SmallGemm(const ops::Feature::Exercise& exercise) {
  const auto build = [exercise](Sketch& s) {
    ir::Value a = s.RandomInput(exercise.a, {20, 256});
    ir::Value b = exercise.a == DType::kFloat32
                      ? s.RandomInput(exercise.b, {256, 16})
                      : s.SwapAxes(s.RandomInput(exercise.b, {16, 256}), 0, 1);
    return IsFloat(exercise.a) ? s.MatMul(a, b) : s.IntegerMatMul(a, b, nullptr, nullptr);
  };
  return {exercise.choice, build, exercise.precision};
}

std::shared_ptr<const planner::Plan> FeatureProbes::Plan(ir::Graph& graph,
                                                         ops::PlanOptions options) {
  std::set<std::string> asked;
  options.probe = [&](const std::string& feature) {
    if (HasFailed(feature)) return false;
    asked.insert(feature);
    return true;
  };
  while (true) {
    asked.clear();
    std::shared_ptr<const planner::Plan> plan = ops::PlanGraph(graph, options);
    if (Check(asked, options, *plan)) return plan;
  }
}

bool FeatureProbes::HasFailed(const std::string& feature) {
  const std::lock_guard lock(mutex_);
  return works_.contains(feature) && !works_[feature];
}

bool FeatureProbes::Check(const std::set<std::string>& features, const ops::PlanOptions& options,
                          const planner::Plan& waiting) {
  const std::lock_guard lock(mutex_);
  std::vector<Probe> probes;
  std::set<std::string> allowed;
  for (const ops::Feature& feature : ops::Features()) {
    if (!feature.is_advertised(options.device)) continue;
    const bool is_wanted = features.contains(feature.name);
    const auto known = works_.find(feature.name);
    const bool has_failed = known != works_.end() && !known->second;
    // Another thread has found that out since planning began.
    if (has_failed && is_wanted) return false;
    if (!has_failed) allowed.insert(feature.name);
    if (is_wanted && known == works_.end()) {
      probes.emplace_back(device_, feature, options.device, allowed);
    }
  }
  BuildAhead(device_, probes, waiting);
  for (const Probe& probe : probes) {
    const std::string failure = probe.Failure();
    works_[probe.name()] = failure.empty();
    if (failure.empty()) continue;
    device_.Log(LogLevel::kWarning, absl::StrCat("not using ", probe.name(), " on ",
                                                 device_.info().name, ": ", failure));
    // The later probes counted on this feature.
    return false;
  }
  return true;
}

}  // namespace onnxcl::compiler
