#include "runtime/selftest/selftest.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "absl/strings/match.h"
#include "ops/cl/targets/features.h"
#include "runtime/base/error.h"
#include "runtime/base/parallel.h"
#include "runtime/compiler/checks/step.h"
#include "runtime/compiler/device_plan.h"
#include "runtime/executor/plan_runner.h"
#include "runtime/executor/shared_plan.h"
#include "runtime/selftest/problem_library.h"

namespace onnxcl::selftest {
namespace {

using planner::Choice;

std::vector<std::string> KernelsOf(const planner::Plan& plan) {
  std::vector<std::string> kernels;
  for (const planner::Launch& launch : plan.launches)
    kernels.push_back(compiler::ChoiceOf(launch).ToString());
  return kernels;
}

compiler::PlanInSteps Plan(const ocl::Device& device, ir::Graph& graph, ops::PlanOptions options) {
  while (true) {
    compiler::PlanInSteps planned(graph, options);
    if (!compiler::NarrowGroups(device, *planned.plan, options)) return planned;
  }
}

// A problem, with what its cases share.
struct Subject {
  const Problem* problem = nullptr;
  // For each case; empty for the planner's own choice.
  std::vector<std::string> forced;
  std::once_flag once;
  Tensor expected;
};

class SelfTester {
 public:
  SelfTester(std::shared_ptr<ocl::Device> device, const SelfTestOptions& options)
      : options_(options), info_(device->info()), device_(std::move(device)) {}

  // Forces only what the plan then really uses, and never gives one plan twice.
  std::vector<std::string> ListCases(const Problem& problem) const {
    std::vector<std::string> cases;
    std::set<std::vector<std::string>> seen;
    for (const std::string& forced : Wishes(problem)) {
      if (!PassesFilter(CaseName(problem, forced))) continue;
      try {
        const compiler::Instance instance(problem);
        const auto plan = ops::PlanGraph(*instance.graph, OptionsFor(forced));
        if (!forced.empty() && !compiler::Uses(*plan, Choice::Parse(forced))) continue;
        if (seen.insert(KernelsOf(*plan)).second) cases.push_back(forced);
      } catch (const Error&) {
        cases.push_back(forced);  // Running it reports the failure.
      }
    }
    return cases;
  }

  CaseResult Run(Subject& subject, const std::string& forced) {
    const Problem& problem = *subject.problem;
    CaseResult result{CaseName(problem, forced)};
    try {
      const compiler::Instance instance(problem);
      const std::shared_ptr<ocl::Device> device = CurrentDevice();
      options_.announce("building " + result.name);
      const compiler::PlanInSteps planned = Plan(*device, *instance.graph, OptionsFor(forced));
      result.kernels = KernelsOf(*planned.plan);
      for (const compiler::Step& step : planned.steps) {
        result.features.insert(step.features.begin(), step.features.end());
      }
      executor::BuildPrograms(*device, *planned.plan);
      const Tensor output = Execute(result.name, planned.plan, instance.inputs);
      std::call_once(subject.once,
                     [&] { subject.expected = compiler::Instance(problem).Reference(); });
      result.error = compiler::LargestError(output, subject.expected);
      result.allowed_error = compiler::AllowedError(output.dtype(), problem);
      if (result.error > result.allowed_error) result.failure = "wrong result";
      // A check that refuses a right kernel would keep models from running.
      for (const compiler::Step& step : planned.steps) {
        if (!result.failure.empty()) break;
        const std::string wrong =
            compiler::CheckStep(*device, *planned.plan, step, problem.precision, "", mutex_);
        if (!wrong.empty()) result.failure = "in the check before first use, it " + wrong;
      }
    } catch (const Error& error) {
      result.failure = error.what();
    }
    return result;
  }

 private:
  static std::string CaseName(const Problem& problem, const std::string& forced) {
    return absl::StrCat(problem.name, " ", forced.empty() ? "default" : forced);
  }

  bool PassesFilter(const std::string& name) const {
    const auto matches = [&](const std::string& text) { return absl::StrContains(name, text); };
    return options_.filters.empty() || std::ranges::any_of(options_.filters, matches);
  }

  ops::PlanOptions OptionsFor(const std::string& forced) const {
    ops::PlanOptions options{.device = info_, .model = {.target = options_.model.target}};
    if (!forced.empty()) options.model.forced_variants = {forced};
    return options;
  }

  std::vector<Choice> Candidates(const Problem& problem) const {
    std::vector<Choice> all;
    ops::PlanOptions options = OptionsFor("");
    options.chooser = [&](const planner::Decision& decision) {
      for (Choice choice : decision.candidates()) {
        choice.parameters.erase("splits");
        if (std::ranges::count(all, choice) == 0) all.push_back(choice);
      }
      return std::nullopt;
    };
    ops::PlanGraph(*compiler::Instance(problem).graph, options);
    return all;
  }

  std::vector<std::string> Wishes(const Problem& problem) const {
    if (!options_.model.forced_variants.empty()) return options_.model.forced_variants;
    const bool tries_candidates = options_.thorough && problem.tries_candidates;
    std::vector<std::string> wishes = {""};
    for (const std::string& variant : ops::VariantNames()) {
      wishes.push_back(variant);
      if (!problem.tries_settings && !tries_candidates) continue;
      for (const char* setting :
           {":splits=3", ":indirect=0", ":indirect=1", ":image=1", ":tile=2"}) {
        wishes.push_back(variant + setting);
      }
    }
    for (const ops::Feature& feature : ops::Features()) {
      if (!problem.tries_candidates || !feature.is_advertised(info_)) continue;
      for (const auto& exercise : feature.exercises) wishes.emplace_back(exercise.choice);
    }
    if (!tries_candidates) return wishes;
    for (const Choice& choice : Candidates(problem)) wishes.push_back(choice.ToString());
    return wishes;
  }

  std::shared_ptr<ocl::Device> CurrentDevice() {
    const std::lock_guard lock(mutex_);
    return device_;
  }

  // One at a time: a kernel that faults can take the context with it, and must get the blame.
  Tensor Execute(const std::string& name, const std::shared_ptr<const planner::Plan>& plan,
                 Span<Tensor> inputs) {
    const std::lock_guard lock(mutex_);
    options_.announce("running " + name);
    try {
      return executor::PlanRunner(*device_, plan, inputs).Run().front();
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kDevice) ReopenDevice();
      throw;
    }
  }

  void ReopenDevice() {
    try {
      device_ = ocl::Device::Open(device_->options());
    } catch (const Error& error) {
      device_->Log(LogLevel::kWarning, error.what());
    }
  }

  const SelfTestOptions& options_;
  ocl::DeviceInfo info_;
  std::mutex mutex_;
  std::shared_ptr<ocl::Device> device_;
};

}  // namespace

void SelfTest(std::shared_ptr<ocl::Device> device, const SelfTestOptions& options,
              const std::function<void(const CaseResult&)>& report) {
  // Throws on an unknown name, which would otherwise fail every case.
  ops::IdentifyTarget(device->info(), options.model.target);
  std::vector<Problem> problems = GemmProblems();
  std::ranges::move(PrimitiveProblems(), std::back_inserter(problems));
  std::ranges::move(FusedProblems(), std::back_inserter(problems));
  std::ranges::move(DecoderProblems(), std::back_inserter(problems));
  std::erase_if(problems, [&](const Problem& p) { return p.is_extra && !options.thorough; });

  const bool is_quick = !options.thorough && options.filters.empty();
  const bool is_thread_safe = device->info().thread_safe;
  SelfTester tester(std::move(device), options);
  std::vector<Subject> subjects(problems.size());
  ForEachInParallel(problems.size(), [&](size_t i) {
    subjects[i].problem = &problems[i];
    std::vector<std::string>& forced = subjects[i].forced;
    forced = tester.ListCases(problems[i]);
    if (problems[i].takes_turns && is_quick && !forced.empty()) {
      // Types take turns too, so this must not keep step with them.
      forced = {forced[std::mt19937_64(i)() % forced.size()]};
    }
  });
  std::vector<std::pair<Subject*, std::string>> cases;
  for (Subject& subject : subjects) {
    for (const std::string& forced : subject.forced) cases.emplace_back(&subject, forced);
  }
  std::mutex reporting;
  int64_t done = 0;
  const auto run = [&](size_t i) {
    const CaseResult result = tester.Run(*cases[i].first, cases[i].second);
    const std::lock_guard lock(reporting);
    report(result);
    options.progress(++done, std::ssize(cases));
  };
  ForEachInParallel(cases.size(), run, is_thread_safe ? ParallelWorkers() : 1);
}

}  // namespace onnxcl::selftest
