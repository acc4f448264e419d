#include "runtime/compiler/checks/failures.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>
#include <unordered_map>

#include "absl/strings/str_format.h"
#include "runtime/base/digest.h"
#include "runtime/base/error.h"
#include "runtime/base/parallel.h"
#include "runtime/cl/program_cache.h"
#include "runtime/cl/signals.h"
#include "runtime/executor/shared_plan.h"

namespace onnxcl::compiler {
namespace {

using ocl::Verdict;

// Raise it to make old verdicts void.
constexpr const char* kCheckVersion = "check 1\n";
// Each holds one step's tensors on the host.
constexpr size_t kMostThreads = 4;

// A program that passes in one step is trusted in all. A failure belongs to the step's programs
// together, since any of them may be at fault.
class Keys {
 public:
  explicit Keys(const ocl::Device& device) : device_(device) {}

  const std::string& Of(const ocl::ProgramSource* program) {
    std::string& key = keys_[program];
    if (key.empty()) key = Digest(kCheckVersion + device_.programs().KeyOf(*program));
    return key;
  }

  std::string Of(const Step& step) {
    std::string joined;
    for (const ocl::ProgramSource* program : step.Programs()) joined += Of(program);
    return Digest(joined);
  }

 private:
  const ocl::Device& device_;
  std::unordered_map<const ocl::ProgramSource*, std::string> keys_;
};

// A tiny step may skip its kernel's loops, and a huge one is slow.
double DistanceFromBestSize(const Step* step) {
  constexpr double kBestWork = 1 << 20;
  double work = 1;
  for (const planner::Launch* launch : step->launches) {
    work += static_cast<double>(launch->bytes_moved.actual()) +
            static_cast<double>(launch->flops.actual()) / 16;
  }
  return std::abs(std::log(work / kBestWork));
}

std::vector<const Step*> StepsToCheck(ocl::Verdicts& verdicts, Span<Step> steps, Keys& keys) {
  std::vector<const Step*> chosen;
  for (const Step& step : steps) chosen.push_back(&step);
  std::ranges::stable_sort(chosen, {}, DistanceFromBestSize);
  std::set<const ocl::ProgramSource*> covered;
  std::erase_if(chosen, [&](const Step* step) {
    bool is_needed = false;
    for (const ocl::ProgramSource* program : step->Programs()) {
      is_needed |=
          covered.insert(program).second && !verdicts.Has(keys.Of(program), Verdict::kWorks);
    }
    return !is_needed;
  });
  return chosen;
}

// Calls `test` for each step, on several threads. It may set the failure's reason.
std::vector<Failure> Collect(const ocl::Device& device, Span<const Step*> steps, size_t threads,
                             const std::function<void()>& checkpoint,
                             const std::function<void(Failure&)>& test) {
  std::vector<Failure> failures;
  for (const Step* step : steps) failures.push_back({step});
  ForEachInParallel(
      failures.size(), [&](size_t i) { test(failures[i]); },
      device.info().thread_safe ? std::min(threads, ParallelWorkers()) : 1, checkpoint);
  std::erase_if(failures, [](const Failure& failure) { return failure.reason.empty(); });
  return failures;
}

}  // namespace

std::vector<Failure> RememberedFailures(const ocl::Device& device, const PlanInSteps& planned) {
  ocl::Verdicts& verdicts = device.programs().verdicts();
  Keys keys(device);
  std::map<std::string, std::string> reasons;
  std::vector<Failure> failures;
  for (const Step& step : planned.steps) {
    const auto [entry, is_new] = reasons.try_emplace(keys.Of(step));
    auto& [key, reason] = *entry;
    if (is_new && verdicts.Has(key, Verdict::kFails)) {
      reason = "missed a known answer before" + verdicts.HowToRetry(key, Verdict::kFails);
    } else if (is_new && verdicts.Has(key, Verdict::kCrashes)) {
      reason = "crashed the driver before" + verdicts.HowToRetry(key, Verdict::kCrashes);
    }
    if (!reason.empty()) failures.push_back({&step, reason});
  }
  return failures;
}

std::vector<Failure> BuildFailures(const ocl::Device& device, const PlanInSteps& planned,
                                   const std::function<void()>& checkpoint) {
  try {
    executor::BuildPrograms(device, *planned.plan, checkpoint);
    return {};
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kDevice) throw;
  }
  // Nothing is remembered, as a compiler that runs out of memory fails in the same way.
  std::map<const ocl::ProgramSource*, std::string> errors;
  std::vector<Failure> failures;
  for (const Step& step : planned.steps) {
    for (const ocl::ProgramSource* program : step.Programs()) {
      const auto [entry, is_new] = errors.try_emplace(program);
      try {
        if (is_new) device.programs().GetAll({program}, checkpoint);
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::kDevice) throw;
        entry->second = error.what();
      }
      if (entry->second.empty()) continue;
      failures.push_back({&step, "does not build: " + entry->second});
      break;
    }
  }
  return failures;
}

std::vector<Failure> CheckFailures(const ocl::Device& device, const PlanInSteps& planned,
                                   Precision precision, const std::function<void()>& checkpoint) {
  const auto start = std::chrono::steady_clock::now();
  ocl::Verdicts& verdicts = device.programs().verdicts();
  Keys plan_keys(device);
  const std::vector<const Step*> steps = StepsToCheck(verdicts, planned.steps, plan_keys);
  if (steps.empty()) return {};
  const ocl::KeptSignalHandlers handlers;
  std::mutex turn;
  const auto check = [&](Failure& failure) {
    const Step& step = *failure.step;
    Keys keys(device);
    try {
      failure.reason = CheckStep(device, *planned.plan, step, precision,
                                 verdicts.PathOf(keys.Of(step), Verdict::kCrashes), turn);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kDevice) throw;
      failure = {&step, absl::StrCat("could not be checked: ", error.what()), true};
      return;
    }
    if (!failure.reason.empty()) return verdicts.Add(keys.Of(step), Verdict::kFails);
    for (const auto* program : step.Programs()) verdicts.Add(keys.Of(program), Verdict::kWorks);
  };
  std::vector<Failure> failures = Collect(device, steps, kMostThreads, checkpoint, check);
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  device.Log(LogLevel::kInfo, absl::StrFormat("checked %d steps against known answers in %.0f ms",
                                              steps.size(), time.count()));
  return failures;
}

}  // namespace onnxcl::compiler
