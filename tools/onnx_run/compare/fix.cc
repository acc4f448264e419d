#include "tools/onnx_run/compare/fix.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <limits>
#include <map>
#include <set>

#include "absl/strings/str_format.h"
#include "runtime/base/narrow_float.h"
#include "runtime/base/precision.h"
#include "tools/onnx_run/compare/bounds.h"
#include "tools/onnx_run/compare/narrowed_nodes.h"
#include "tools/onnx_run/compare/release_search.h"
#include "tools/onnx_run/console.h"
#include "tools/onnx_run/launches.h"

namespace onnxcl::cli {
namespace {

// Of the bound and of float16's range, leaving room for other inputs and devices.
constexpr double kTargetExcess = 0.8;
constexpr double kUsableRange = 0.5;
// The rest of a node's worth is that it makes the file shorter.
constexpr double kWorthOfMultiplyAdds = 0.6;
// Of the multiply-adds, what a shorter file may cost.
constexpr double kShareForPatterns = 0.03;
constexpr int kTimingRuns = 3;

// For each candidate, whether it stays in float32.
using Kept = std::vector<bool>;

class PrecisionSearch {
 public:
  PrecisionSearch(const Session& session, const std::vector<Inputs>& sets,
                  const Reference& reference, const Comparison& comparison, double seconds)
      : session_(session),
        sets_(sets),
        reference_(reference),
        comparison_(comparison),
        seconds_(seconds),
        base_(session.options()) {}

  // Empty if float32 fails too.
  std::optional<ModelOptions> Run(PrecisionFix& fix) {
    const Trial plain = Try(base_, Extra::kTime);
    // The pass guesses ranges from the ops alone, so one Exp can keep all that follows in float32.
    if (!plain.passed && StoresHalves(base_.precision)) {
      base_.products_fit_half = true;
      results_.clear();
      Try(base_);
    }
    // A run that goes astray may not reach all nodes, so repeat until none is narrow.
    Trial wide = plain;
    for (size_t known = 0; known < candidates_.size();) {
      known = candidates_.size();
      wide = Try(OptionsFor(Kept(known, true)), Extra::kTimeAndRanges);
    }
    is_shrinking_ = true;
    ModelOptions options = base_;
    Trial found = plain;
    if (!plain.passed && wide.passed) {
      options = Shorten(Shrink(wide.excess < kTargetExcess ? kTargetExcess : 1, fix));
      found = Try(options, Extra::kTime);
    }
    fix.succeeded = found.passed;
    fix.narrow_ms = plain.milliseconds;
    fix.fp32_ms = wide.milliseconds;
    fix.fixed_ms = found.milliseconds;
    fix.narrow_share_of_multiply_adds = found.narrow_share;
    fix.trials = trials_;
    if (!fix.succeeded) return std::nullopt;
    return options;
  }

 private:
  enum class Extra { kNone, kTime, kTimeAndRanges };
  struct Trial {
    bool passed = true;
    double excess = 0;
    double narrow_share = 0;
    std::optional<double> milliseconds;
  };

  ModelOptions OptionsFor(const Kept& kept) const {
    ModelOptions options = base_;
    std::set<std::string> listed(options.fp32_nodes.begin(), options.fp32_nodes.end());
    for (size_t i = 0; i < kept.size(); ++i) {
      for (const std::string& name : candidates_[i].names) {
        if (kept[i] && listed.insert(name).second) options.fp32_nodes.push_back(name);
      }
    }
    return options;
  }

  Trial Try(const ModelOptions& options, Extra extra = Extra::kNone) {
    const auto known = results_.find(options.fp32_nodes);
    if (known != results_.end() && extra == Extra::kNone) return known->second;
    Log(LogLevel::kProgress, absl::StrCat("trial ", ++trials_, ": ", options.fp32_nodes.size(),
                                          " nodes in float32", best_));
    Session session = session_.With(options);
    Narrowing narrowing;
    Trial trial;
    try {
      Measure(session, narrowing, extra, trial);
    } catch (const Error& error) {
      // A NaN can become a bad index or size.
      if (error.kind() == ErrorKind::kDevice) throw;
      trial = {.passed = false, .excess = std::numeric_limits<double>::infinity()};
    }
    if (!is_shrinking_) AddCandidates(narrowing);
    if (trial.excess <= kTargetExcess && trial.narrow_share >= best_share_) {
      best_share_ = trial.narrow_share;
      best_ = absl::StrFormat("; %d are enough, with %.0f%% of the multiply-adds narrow",
                              options.fp32_nodes.size(), 100 * trial.narrow_share);
    }
    return results_[options.fp32_nodes] = trial;
  }

  void Measure(Session& session, Narrowing& narrowing, Extra extra, Trial& trial) {
    RunOptions options;
    options.see_ir = [&](std::string_view stage, ir::Graph& graph) { narrowing.See(stage, graph); };
    if (extra == Extra::kTimeAndRanges) {
      options.observe = [&](const LayerOutput& layer) {
        NoteRange(layer);
        return std::optional<Tensor>();
      };
    }
    for (size_t set = 0; set < sets_.size(); ++set) {
      const Score score =
          ScoreOutputs(session.Run(sets_[set], options), reference_.Outputs(set), comparison_);
      trial.passed &= score.passed;
      trial.excess = std::max(trial.excess, score.excess);
      if (set == 0) trial.narrow_share = narrowing.NarrowShareOfMultiplyAdds();
    }
    if (extra == Extra::kNone) return;
    std::vector<double> times;
    for (int run = 0; run < kTimingRuns; ++run) {
      const Stopwatch stopwatch;
      session.Run(sets_[0]);
      times.push_back(stopwatch.Milliseconds());
    }
    trial.milliseconds = Percentile(times, 0.5);
  }

  void NoteRange(const LayerOutput& layer) {
    const double most = kUsableRange * LargestFinite(DType::kFloat16);
    for (int64_t i = 0; IsFloat(layer.tensor.dtype()) && i < layer.tensor.size(); ++i) {
      const double size = std::abs(layer.tensor.GetDouble(i));
      if (size <= most || !std::isfinite(size)) continue;
      large_tensors_.insert(layer.name);
      return;
    }
  }

  void AddCandidates(const Narrowing& narrowing) {
    for (const NarrowedNode& node : narrowing.nodes()) {
      const auto [place, is_new] = places_.try_emplace(node.names, candidates_.size());
      if (is_new) {
        candidates_.push_back(node);
        continue;
      }
      std::vector<std::string>& halves = candidates_[place->second].halves;
      halves.insert(halves.end(), node.halves.begin(), node.halves.end());
    }
  }

  // What would overflow needs no trial. The others are searched.
  Kept Shrink(double target, PrecisionFix& fix) {
    const auto is_large = [&](const std::string& name) { return large_tensors_.contains(name); };
    std::vector<size_t> open;
    double multiply_adds = 0;
    for (size_t i = 0; i < candidates_.size(); ++i) {
      if (std::ranges::any_of(candidates_[i].halves, is_large)) continue;
      open.push_back(i);
      multiply_adds += candidates_[i].multiply_adds;
    }
    const auto keeping_all_but = [&](const std::vector<bool>& released) {
      Kept kept(candidates_.size(), true);
      for (size_t i = 0; i < open.size(); ++i) kept[open[i]] = !released[i];
      return kept;
    };
    const Stopwatch stopwatch;
    ReleaseProblem problem = {
        .error =
            [&](const auto& released) { return Try(OptionsFor(keeping_all_but(released))).excess; },
        .target = target,
        .has_time =
            [&] {
              fix.ran_out_of_time = stopwatch.Milliseconds() >= seconds_ * 1000;
              return !fix.ran_out_of_time;
            }};
    for (const size_t i : open) {
      const double even = 1.0 / static_cast<double>(open.size());
      const double work = multiply_adds > 0 ? candidates_[i].multiply_adds / multiply_adds : even;
      problem.gains.push_back(std::lerp(even, work, kWorthOfMultiplyAdds));
    }
    const std::vector<bool> released = FindReleases(problem);
    // Between products that stay in float32, the nodes often need no line of their own.
    std::vector<bool> fewer = released;
    for (size_t i = 0; i < open.size(); ++i) {
      if (candidates_[open[i]].multiply_adds == 0) fewer[i] = true;
    }
    return keeping_all_but(problem.error(fewer) <= problem.target ? fewer : released);
  }

  // Patterns keep a few more nodes, which is worth a file that can be read.
  ModelOptions Shorten(const Kept& kept) {
    const ModelOptions listed = OptionsFor(kept);
    ModelOptions shorter = base_;
    for (std::string& name : NamesOrScopes(candidates_, kept)) {
      shorter.fp32_nodes.push_back(std::move(name));
    }
    const Trial before = Try(listed);
    const Trial after = Try(shorter);
    const bool is_as_good = after.excess <= std::max(before.excess, kTargetExcess) &&
                            after.narrow_share >= before.narrow_share - kShareForPatterns;
    return is_as_good ? shorter : listed;
  }

  const Session& session_;
  const std::vector<Inputs>& sets_;
  const Reference& reference_;
  const Comparison& comparison_;
  double seconds_;
  ModelOptions base_;

  std::vector<NarrowedNode> candidates_;
  // Both by the names of nodes.
  std::map<std::vector<std::string>, size_t> places_;
  std::map<std::vector<std::string>, Trial> results_;
  std::set<std::string> large_tensors_;
  bool is_shrinking_ = false;
  int trials_ = 0;
  // For the progress line.
  std::string best_;
  double best_share_ = 0;
};

}  // namespace

void CheckFixArguments(const Arguments& arguments) {
  if (arguments.model_options.precision == Precision::kFp32) {
    Fail(ErrorKind::kInvalidInput, "--fix needs a narrow precision, such as --precision fp16");
  }
  std::error_code ignored;
  if (files::Exists(arguments.fix) && !IsPrecisionFile(arguments.fix) &&
      std::filesystem::file_size(arguments.fix, ignored) != 0) {
    Fail(ErrorKind::kInvalidInput, "--fix would overwrite '", arguments.fix,
         "', which is not a precision file");
  }
  // Never committed: it only shows that the file can be written.
  files::OutputFiles().Add(arguments.fix, "");
}

ModelOptions FixPrecision(const Session& session, const std::vector<Inputs>& sets,
                          const Reference& reference, const Arguments& arguments,
                          Comparison& comparison) {
  PrecisionFix fix = {.file = arguments.fix};
  const std::optional<ModelOptions> found =
      PrecisionSearch(session, sets, reference, comparison, arguments.fix_budget_seconds).Run(fix);
  if (session.device() != nullptr)
    fix.programs_built = session.device()->statistics().programs_built;
  ModelOptions options = found.value_or(session.options());
  if (found) {
    fix.nodes = options.fp32_nodes;
    const std::string origin =
        absl::StrCat("Found by onnx-run compare --fix for ", files::BaseName(session.path()),
                     " on ", session.device_name(), ".");
    files::WriteFile(fix.file, FormatPrecisionFile(options, {origin}));
  } else {
    options.precision = Precision::kFp32;
  }
  comparison.fix = std::move(fix);
  return options;
}

}  // namespace onnxcl::cli
