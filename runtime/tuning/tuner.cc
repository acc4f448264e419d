#include "runtime/tuning/tuner.h"

#include <algorithm>
#include <deque>
#include <numeric>

#include "absl/strings/str_format.h"
#include "runtime/base/error.h"
#include "runtime/base/parallel.h"
#include "runtime/compiler/problem.h"
#include "runtime/compiler/tuning_file.h"
#include "runtime/executor/plan_runner.h"
#include "runtime/executor/shared_plan.h"

namespace onnxcl::tuning {
namespace {

// A smaller gain may be noise.
constexpr double kWinningRatio = 0.97;
// About how long one measurement keeps the device busy.
constexpr double kMeasurementMs = 10;

struct Layer {
  Workload* workload;
  const Workload::Site* site;
};

struct Subject {
  Search search;
  // One for each distinct set of programs. The first is timed, and a winner is checked on all.
  std::vector<Layer> layers;
  std::optional<planner::Choice> earlier_result;
  bool is_in_file = false;
  Excerpt best;

  const Layer& timed() const { return layers.front(); }
};

struct Job {
  Subject* subject;
  size_t trial;
  Excerpt excerpt;
};

// Two right kernels differ more than each does from the exact result, and real sums are long.
double AllowedDifference(DType dtype, Precision precision) {
  if (IsFloat(dtype)) return std::max(2 * compiler::AllowedError(dtype, precision), 2e-4);
  return IsInteger(dtype) && Bits(dtype) <= 16 ? 1 : 0;
}

class Tuner {
 public:
  Tuner(const ocl::Device& device, const ModelOptions& model, const TuneOptions& options)
      : device_(device), model_(model), options_(options) {}

  TuneReport Run(compiler::KernelChecks& checks, Span<RecordedGraph> graphs) {
    TuneReport report;
    for (const RecordedGraph& graph : graphs) {
      Workload& workload = workloads_.emplace_back(device_, checks, model_, graph);
      report.default_ms += workload.milliseconds();
      AddSubjects(workload);
    }
    const compiler::TunedChoices saved = compiler::LoadTunedChoices(device_, model_);
    for (auto& [key, subject] : subjects_) {
      const compiler::TunedChoice* tuned = compiler::FindTunedChoice(saved, key);
      if (tuned == nullptr) continue;
      subject.earlier_result = tuned->choice;
      subject.is_in_file = true;
    }
    while (HasTime() && RunRound()) ReportProgress();
    for (auto& [key, subject] : subjects_) report.problems.push_back(std::move(subject.search));
    std::ranges::stable_sort(report.problems, std::greater<>(), &Search::total_ms);
    return report;
  }

 private:
  bool HasTime() const { return std::chrono::steady_clock::now() < options_.deadline; }

  void AddSubjects(Workload& workload) {
    std::vector<std::string> nodes;
    for (const Workload::Site& site : workload.sites()) {
      Subject& subject = subjects_[site.key];
      Search& search = subject.search;
      if (search.trials.empty()) search = {.key = site.key, .trials = {{site.preferred}}};
      if (search.untried.empty()) search.untried = site.candidates;
      std::erase(search.untried, search.trials.front().choice);
      ++search.layers;
      search.total_ms += site.milliseconds;
      const auto is_alike = [&](const Layer& l) { return l.site->programs == site.programs; };
      if (std::ranges::any_of(subject.layers, is_alike)) continue;
      subject.layers.push_back({&workload, &site});
      nodes.push_back(site.node);
    }
    workload.CaptureInputsOf(nodes);
  }

  // Each problem gets trials in proportion to its share of the run. Null if none is left.
  Subject* MostDeserving() {
    Subject* chosen = nullptr;
    double highest = -1;
    for (auto& [key, subject] : subjects_) {
      const Search& search = subject.search;
      const int most = options_.most_candidates;
      if (search.untried.empty() || (most > 0 && search.trials.size() > most)) continue;
      const double claim = search.total_ms / static_cast<double>(search.trials.size());
      if (claim > highest) std::tie(chosen, highest) = std::pair(&subject, claim);
    }
    return chosen;
  }

  // An earlier result goes first, so that nothing slower replaces it.
  static Job StartJob(Subject& subject) {
    Search& search = subject.search;
    const std::optional<planner::Choice> earlier = std::exchange(subject.earlier_result, {});
    if (earlier && *earlier != search.trials.front().choice) {
      std::erase(search.untried, *earlier);
      search.trials.push_back({*earlier});
    } else {
      search.StartTrial();
    }
    return {&subject, search.trials.size() - 1};
  }

  bool RunRound() {
    std::vector<Job> jobs;
    while (jobs.size() < 2 * ParallelWorkers()) {
      Subject* subject = MostDeserving();
      if (subject == nullptr) break;
      jobs.push_back(StartJob(*subject));
    }
    for (Workload& workload : workloads_) CutExcerpts(workload, jobs);
    ForEachInParallel(jobs.size(), [&](size_t i) {
      Attempt(jobs[i], [&] { executor::BuildPrograms(device_, *jobs[i].excerpt.plan); });
    });
    compiler::TunedChoices results;
    for (const Job& job : jobs) {
      options_.checkpoint();
      Attempt(job, [&] { Measure(job); });
      const Search& search = job.subject->search;
      // A default is saved only to replace a result, or it would hide a later release's default.
      if (TrialOf(job).has_run() && (search.best > 0 || job.subject->is_in_file)) {
        results[search.key] = ResultOf(search);
      }
    }
    if (!results.empty()) compiler::SaveTunedChoices(device_, model_, results);
    return !jobs.empty();
  }

  static Trial& TrialOf(const Job& job) { return job.subject->search.trials[job.trial]; }

  void Attempt(const Job& job, const std::function<void()>& action) const {
    if (!TrialOf(job).failure.empty() || !HasTime()) return;
    try {
      action();
    } catch (const Error& error) {
      TrialOf(job).failure = error.what();
    }
  }

  // One plan of the graph serves one job for each of its nodes, or each node with its claimed ones.
  static void CutExcerpts(Workload& workload, std::vector<Job>& jobs) {
    while (true) {
      std::map<int, Job*> served;
      Workload::Overrides overrides;
      for (Job& job : jobs) {
        const auto& [owner, site] = job.subject->timed();
        if (owner != &workload || job.excerpt.plan != nullptr) continue;
        if (!served.try_emplace(site->claimant, &job).second) continue;
        overrides[{site->node, site->key}] = TrialOf(job).choice;
      }
      if (served.empty()) return;
      const auto plan = workload.Plan(overrides);
      for (const auto& [claimant, job] : served) {
        job->excerpt = workload.Cut(*plan, job->subject->timed().site->node);
      }
    }
  }

  // With `hopeless_ms`, a candidate that is slower than that gets no second look.
  double Time(const Excerpt& excerpt, std::optional<double> hopeless_ms = {}) const {
    executor::PlanRunner runner(device_, excerpt.plan, {}, {.guard = false});
    const auto time = [&](int runs) {
      const std::vector<double> times = runner.Time(runs);
      return std::accumulate(times.begin() + excerpt.first_launch, times.end(), 0.0);
    };
    const double first = time(1);
    if (hopeless_ms && first > *hopeless_ms) return first;
    return time(static_cast<int>(std::clamp(kMeasurementMs / (first + 1e-6), 3.0, 25.0)));
  }

  void Measure(const Job& job) const {
    Subject& subject = *job.subject;
    Search& search = subject.search;
    Trial& best = search.trials[search.best];
    if (!best.milliseconds) {
      subject.best = subject.timed().workload->CutDefault(subject.timed().site->node);
      best.milliseconds = Time(subject.best);
    }
    Trial& trial = TrialOf(job);
    trial.milliseconds = Time(job.excerpt, 2 * *best.milliseconds);
    if (*trial.milliseconds > kWinningRatio * *best.milliseconds) return;
    // Both again, because the device's speed drifts.
    best.milliseconds = std::min(*best.milliseconds, Time(subject.best));
    trial.milliseconds = Time(job.excerpt);
    if (*trial.milliseconds > kWinningRatio * *best.milliseconds) return;
    for (const Layer& layer : subject.layers) Check(layer, trial.choice);
    trial.is_checked = true;
    search.best = job.trial;
    subject.best = job.excerpt;
  }

  void Check(const Layer& layer, const planner::Choice& choice) const {
    const auto& [workload, site] = layer;
    const auto output = [&](const Excerpt& excerpt) {
      return executor::PlanRunner(device_, excerpt.plan, {}).Run().front();
    };
    const auto plan = workload->Plan({{{site->node, site->key}, choice}});
    const Tensor expected = output(workload->CutDefault(site->node));
    const double difference =
        compiler::LargestError(output(workload->Cut(*plan, site->node)), expected);
    if (difference <= AllowedDifference(expected.dtype(), model_.precision)) return;
    device_.Log(
        LogLevel::kWarning,
        absl::StrCat(choice.ToString(), " disagrees with the default kernel on ", site->key));
    Fail(ErrorKind::kInternal, "its output differs from the default's by ", difference);
  }

  static compiler::TunedChoice ResultOf(const Search& search) {
    const Trial& best = search.trials[search.best];
    return {best.choice, absl::StrFormat("%.4g ms, default %.4g ms", best.milliseconds.value_or(0),
                                         search.trials.front().milliseconds.value_or(0))};
  }

  void ReportProgress() const {
    size_t tried = 0;
    size_t untried = 0;
    int improved = 0;
    for (const auto& [key, subject] : subjects_) {
      tried += subject.search.trials.size() - 1;
      untried += subject.search.untried.size();
      improved += subject.search.best > 0 ? 1 : 0;
    }
    device_.Log(LogLevel::kProgress,
                absl::StrCat("tuning: tried ", tried, " of ", tried + untried, " candidates; ",
                             improved, " of ", subjects_.size(), " problems are faster"));
  }

  const ocl::Device& device_;
  const ModelOptions& model_;
  const TuneOptions& options_;
  std::deque<Workload> workloads_;
  std::map<std::string, Subject> subjects_;
};

}  // namespace

TuneReport Tune(const ocl::Device& device, const ModelOptions& model,
                compiler::KernelChecks& checks, Span<RecordedGraph> graphs,
                const TuneOptions& options) {
  return Tuner(device, model, options).Run(checks, graphs);
}

}  // namespace onnxcl::tuning
