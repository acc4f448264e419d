#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/api/tune_model.h"
#include "runtime/compiler/tuning_file.h"
#include "tools/onnx_run/commands.h"
#include "tools/onnx_run/console.h"
#include "tools/onnx_run/session.h"

namespace onnxcl::cli {
namespace {

using tuning::Search;
using tuning::Trial;

int64_t TriedCount(const Search& search) {
  return std::count_if(search.trials.begin() + 1, search.trials.end(),
                       [](const Trial& trial) { return trial.has_run(); });
}

int64_t CandidateCount(const Search& search) {
  return std::ssize(search.trials) - 1 + std::ssize(search.untried);
}

// The problem's share of the run, scaled by the gain on the layer that was timed.
double TunedTotal(const Search& search) {
  if (search.best == 0) return search.total_ms;
  return search.total_ms * search.trials[search.best].milliseconds.value_or(1) /
         search.trials.front().milliseconds.value_or(1);
}

double TunedTotal(const tuning::TuneReport& report) {
  double total = report.default_ms;
  for (const Search& search : report.problems) total += TunedTotal(search) - search.total_ms;
  return total;
}

Json ProblemJson(const Search& search) {
  Json trials = Json::array();
  for (const Trial& trial : search.trials) {
    if (!trial.has_run()) continue;
    trials.push_back(Json::object({{"choice", trial.choice.ToString()},
                                   {"ms", trial.milliseconds},
                                   {"checked", trial.is_checked},
                                   {"failure", trial.failure}}));
  }
  const Trial& best = search.trials[search.best];
  return Json::object({{"key", search.key},
                       {"layers", search.layers},
                       {"total_ms", search.total_ms},
                       {"default", search.trials.front().choice.ToString()},
                       {"default_ms", search.trials.front().milliseconds},
                       {"best", best.choice.ToString()},
                       {"best_ms", best.milliseconds},
                       {"untried", CandidateCount(search) - TriedCount(search)},
                       {"candidates", trials}});
}

void PrintReport(const tuning::TuneReport& report, const std::string& file) {
  Table table = {{"problem", "layers", "tried", "default", "tuned", "choice"}};
  for (const Search& search : report.problems) {
    table.push_back({search.key, absl::StrCat(search.layers),
                     absl::StrCat(TriedCount(search), "/", CandidateCount(search)),
                     FormatMilliseconds(search.total_ms), FormatMilliseconds(TunedTotal(search)),
                     search.best == 0 ? "default" : search.trials[search.best].choice.ToString()});
  }
  if (report.problems.empty()) return Print("no layer of this model has a choice of kernels");
  PrintTable(table);
  Print("kernel time: ", FormatMilliseconds(report.default_ms), " with the defaults, about ",
        FormatMilliseconds(TunedTotal(report)), " tuned");
  Print("results are in ", file);
}

}  // namespace

ExitStatus TuneCommand(const Arguments& arguments) {
  constexpr double kLongestBudgetSeconds = 1e8;
  const auto budget = std::chrono::milliseconds(
      static_cast<int64_t>(1000 * std::min(arguments.budget_seconds, kLongestBudgetSeconds)));
  const tuning::TuneOptions options{std::chrono::steady_clock::now() + budget,
                                    arguments.candidates};
  const ModelOptions& model = arguments.model_options;
  const ModelSource source{.path = ModelPath(arguments.model)};
  const std::shared_ptr<ocl::Device> device = OpenDevice(arguments);
  if (device == nullptr) Fail(ErrorKind::kInvalidInput, "tune needs an OpenCL device");
  const tuning::TuneReport report = Concerning(source.path, [&] {
    const Inputs inputs = PrepareInputs(InspectModel(source, model.limits), arguments);
    return TuneModel(source, *device, model, inputs.values, options);
  });

  const std::string file = compiler::TuningFilePath(*device, model);
  if (!arguments.json) {
    PrintReport(report, file);
    return kSuccess;
  }
  Json problems = Json::array();
  for (const Search& search : report.problems) problems.push_back(ProblemJson(search));
  PrintJson(Json::object({{"device", device->info().name},
                          {"tuning_file", file},
                          {"default_ms", report.default_ms},
                          {"tuned_ms", TunedTotal(report)},
                          {"problems", problems}}));
  return kSuccess;
}

}  // namespace onnxcl::cli
