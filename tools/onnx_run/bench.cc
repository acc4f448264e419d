#include "tools/onnx_run/bench.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "absl/strings/str_format.h"
#include "tools/onnx_run/command_line.h"
#include "tools/onnx_run/commands.h"
#include "tools/onnx_run/console.h"
#include "tools/onnx_run/launches.h"
#include "tools/onnx_run/outputs.h"
#include "tools/onnx_run/session.h"
#include "tools/tensor_files/files.h"

namespace onnxcl::cli {
namespace {

constexpr int kMostProfileRuns = 15;

struct Measurements {
  // With compiling.
  double first_run_ms = 0;
  double compile_ms = 0;
  std::vector<double> run_ms;
  int64_t allocations_while_timed = 0;
  RunReport steady;
  std::vector<Datum> outputs;
  std::vector<LaunchReport> profile;
};

void MoveToDevice(Session& session, Inputs& inputs) {
  if (!session.device()) return;
  for (Datum& input : inputs.values) {
    if (input.kind != Datum::Kind::kTensor || input.tensor.dtype() == DType::kString) continue;
    input.tensor = session.context().ToDevice(input.tensor);
  }
}

int64_t Allocations(const Session& session) {
  return session.device() ? session.device()->statistics().allocations : 0;
}

Measurements Measure(Session& session, const Inputs& inputs, const Arguments& arguments) {
  Measurements result;
  RunReport first;
  const Stopwatch first_run;
  session.Run(inputs, {.report = &first});
  result.first_run_ms = first_run.Milliseconds();
  result.compile_ms = first.compile_ms;

  RunContext& context = session.context();
  for (int i = 0; i < arguments.warmup; ++i) context.Run(inputs.values, {.awaits_chains = true});
  const int64_t allocations = Allocations(session);
  result.run_ms.resize(arguments.runs);
  for (double& milliseconds : result.run_ms) {
    const Stopwatch stopwatch;
    context.Run(inputs.values);
    milliseconds = stopwatch.Milliseconds();
  }
  result.allocations_while_timed = Allocations(session) - allocations;

  result.outputs = session.Run(inputs, {.report = &result.steady});
  if (arguments.profile || !arguments.trace.empty()) {
    result.profile = Profile(session, inputs, std::min(arguments.runs, kMostProfileRuns));
  }
  return result;
}

// In billions a second.
double Rate(int64_t amount, double milliseconds) {
  return milliseconds > 0 ? static_cast<double>(amount) / milliseconds / 1e6 : 0;
}

double TotalMilliseconds(const std::vector<LaunchReport>& steps) {
  double total = 0;
  for (const LaunchReport& step : steps) total += step.duration_ms;
  return total;
}

int64_t TotalFlops(const std::vector<LaunchReport>& steps) {
  int64_t total = 0;
  for (const LaunchReport& step : steps) total += step.flops;
  return total;
}

// Chrome's trace event format, which Perfetto opens.
Json TraceJson(const std::vector<LaunchReport>& steps) {
  Json events = Json::array();
  for (const LaunchReport& step : steps) {
    events.push_back(Json::object({{"name", FormatNodes(step.nodes)},
                                   {"cat", step.variant},
                                   {"ph", "X"},
                                   {"pid", 1},
                                   {"tid", step.on_host ? 2 : 1},
                                   {"ts", step.start_ms * 1000},
                                   {"dur", step.duration_ms * 1000},
                                   {"args", StepJson(step)}}));
  }
  return Json::object({{"traceEvents", events}, {"displayTimeUnit", "ms"}});
}

Json ProfileJson(const std::vector<LaunchReport>& steps) {
  Json list = Json::array();
  for (const LaunchReport& step : steps) {
    Json json = StepJson(step);
    json.update(Json::object({{"start_ms", step.start_ms},
                              {"time_ms", step.duration_ms},
                              {"gflops_per_s", Rate(step.flops, step.duration_ms)},
                              {"gbytes_per_s", Rate(step.bytes_moved, step.duration_ms)}}));
    list.push_back(json);
  }
  return list;
}

Json ResultJson(const Session& session, const Measurements& result, const Arguments& arguments) {
  const std::vector<double>& times = result.run_ms;
  Json json =
      Json::object({{"device", session.device_name()},
                    {"precision", Name(arguments.model_options.precision)},
                    {"runs", arguments.runs},
                    {"transfer", !arguments.no_transfer},
                    {"median_ms", Percentile(times, 0.5)},
                    {"p90_ms", Percentile(times, 0.9)},
                    {"min_ms", Percentile(times, 0)},
                    {"max_ms", Percentile(times, 1)},
                    {"mean_ms", std::accumulate(times.begin(), times.end(), 0.0) / arguments.runs},
                    {"open_device_ms", session.open_ms()},
                    {"load_ms", session.load_ms()},
                    {"compile_ms", result.compile_ms},
                    {"first_run_ms", result.first_run_ms},
                    {"flops", TotalFlops(result.steady.steps)},
                    {"steady_allocations", result.allocations_while_timed}});
  json.update(TotalsJson(result.steady, session.device().get()));
  if (arguments.profile) AddProfile(result.profile, json);
  return json;
}

void PrintResult(const Session& session, const Measurements& result, const Arguments& arguments) {
  if (arguments.profile) PrintProfile(result.profile);
  Print("device: ", session.device_name(), ", ", Name(arguments.model_options.precision));
  Print("load: ", FormatMilliseconds(session.load_ms()));
  Print("first run: ", FormatMilliseconds(result.first_run_ms), ", of which compiling ",
        FormatMilliseconds(result.compile_ms));
  if (session.device()) {
    const ocl::DeviceStatistics statistics = session.device()->statistics();
    Print("programs: ", statistics.programs_built, " built, ", statistics.programs_from_cache,
          " from the cache");
  }
  PrintTotals(result.steady);
  Print("median: ", FormatMilliseconds(Percentile(result.run_ms, 0.5)), " (p90 ",
        FormatMilliseconds(Percentile(result.run_ms, 0.9)), ", min ",
        FormatMilliseconds(Percentile(result.run_ms, 0)), ", ", arguments.runs, " runs",
        arguments.no_transfer ? ", inputs on the device)" : ")");
}

}  // namespace

void PrintProfile(const std::vector<LaunchReport>& steps) {
  const double total = TotalMilliseconds(steps);
  Table table = {{"#", "       ms", "    %", " GFLOP/s", "   GB/s", "variant", "nodes"}};
  for (const LaunchReport& step : steps) {
    table.push_back({absl::StrCat(table.size() - 1), absl::StrFormat("%9.4f", step.duration_ms),
                     absl::StrFormat("%5.1f", total > 0 ? 100 * step.duration_ms / total : 0),
                     absl::StrFormat("%8.1f", Rate(step.flops, step.duration_ms)),
                     absl::StrFormat("%7.1f", Rate(step.bytes_moved, step.duration_ms)),
                     step.variant + " " + step.parameters, FormatNodes(step.nodes)});
  }
  PrintTable(table);
  Print("time in launches: ", FormatMilliseconds(total));
}

void AddProfile(const std::vector<LaunchReport>& steps, Json& json) {
  json["kernel_ms"] = TotalMilliseconds(steps);
  json["profile"] = ProfileJson(steps);
}

ExitStatus BenchCommand(const Arguments& arguments) {
  if (arguments.decode) return BenchDecoding(arguments);
  Session session(arguments);
  Inputs inputs = PrepareInputs(session.info(), arguments);
  if (arguments.no_transfer) MoveToDevice(session, inputs);
  const Measurements result = Measure(session, inputs, arguments);
  WriteOutputs(session.info(), result.outputs, arguments);
  if (!arguments.trace.empty())
    files::WriteFile(arguments.trace, FormatJson(TraceJson(result.profile)));
  if (arguments.json) {
    PrintJson(ResultJson(session, result, arguments));
  } else {
    PrintResult(session, result, arguments);
  }
  return kSuccess;
}

}  // namespace onnxcl::cli
