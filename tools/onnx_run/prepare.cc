#include <nlohmann/json.hpp>
#include <utility>

#include "runtime/api/state_pairs.h"
#include "tools/onnx_run/commands.h"
#include "tools/onnx_run/console.h"
#include "tools/onnx_run/input_files.h"
#include "tools/onnx_run/session.h"

namespace onnxcl::cli {

ExitStatus PrepareCommand(const Arguments& arguments) {
  const Stopwatch stopwatch;
  Session session(arguments);
  const ocl::Device* device = session.device().get();
  if (device == nullptr || device->options().cache_dir.empty()) {
    Fail(ErrorKind::kInvalidInput, "prepare needs an OpenCL device and a cache folder");
  }
  const ModelInfo& info = session.info();
  PrepareOptions options = {
      .dims = arguments.dims, .tune_seconds = arguments.tune_seconds, .frames = arguments.frames};
  for (const std::optional<Datum>& given : ReadGivenInputs(info.inputs, arguments)) {
    options.examples.push_back(given.value_or(Datum()));
  }
  if (!arguments.no_state) options.keep_on_device = OutputsOf(info, FindStatePairs(info));
  int64_t shown = -1;
  options.progress = [&](int64_t done, int64_t total) {
    if (std::exchange(shown, done) == done) return;
    Log(LogLevel::kProgress, absl::StrCat("preparing size classes: ", done, " of ", total));
  };
  const PrepareReport report =
      Concerning(session.path(), [&] { return session.context().Prepare(options); });

  const ocl::DeviceStatistics statistics = device->statistics();
  if (arguments.json) {
    PrintJson(Json::object({{"device", session.device_name()},
                            {"cache_dir", device->options().cache_dir},
                            {"graphs_compiled", report.graphs_compiled},
                            {"sizes_tried", report.sizes_tried},
                            {"sizes_refused", report.sizes_refused},
                            {"is_exhaustive", report.is_exhaustive},
                            {"depends_on_data", report.depends_on_data},
                            {"programs_built", statistics.programs_built},
                            {"programs_from_cache", statistics.programs_from_cache},
                            {"ms", stopwatch.Milliseconds()}}));
    return kSuccess;
  }
  Print(report.graphs_compiled, " graphs serve ", report.is_exhaustive ? "all " : "a sample of ",
        report.sizes_tried - report.sizes_refused, " sizes on ", session.device_name());
  Print(statistics.programs_built, " programs built and ", statistics.programs_from_cache,
        " found in ", device->options().cache_dir, ", in ",
        FormatMilliseconds(stopwatch.Milliseconds()));
  return kSuccess;
}

}  // namespace onnxcl::cli
