#include <algorithm>
#include <csignal>
#include <cstdio>
#include <new>
#include <nlohmann/json.hpp>

#include "runtime/base/error.h"
#include "tools/onnx_run/command_line.h"
#include "tools/onnx_run/commands.h"
#include "tools/onnx_run/console.h"

namespace onnxcl::cli {
namespace {

constexpr Command kCommands[] = {
    {"run", "Run a model once (the default)", kRunsAModel | kOutputOptions | kSummaryOptions,
     RunCommand},
    {"devices", "List the OpenCL devices", kDeviceOptions, DevicesCommand},
    {"inspect", "Show a model's inputs, outputs, unsupported nodes and plan",
     kRunsAModel | kInspectOptions, InspectCommand},
    {"test", "Check folders in ONNX's test-data layout",
     kDeviceOptions | kModelOptions | kTestOptions, TestCommand},
    {"bench", "Time a model", kRunsAModel | kOutputOptions | kBenchOptions, BenchCommand},
    {"prepare", "Compile for ranges of sizes, into the cache folder",
     kModelPath | kDeviceOptions | kModelOptions | kPrepareOptions, PrepareCommand},
    {"tune", "Search for quicker kernels for a model", kRunsAModel | kTuneOptions, TuneCommand},
    {"compare", "Compare accuracy against onnxruntime", kRunsAModel | kCompareOptions,
     CompareCommand},
    {"selftest", "Check every kernel variant against the host reference",
     kDeviceOptions | kModelOptions | kSelfTestOptions, SelfTestCommand},
};

ExitStatus ReportFailure(const std::string& message, ExitStatus status, bool json) {
  PrintDiagnostic("error: " + message);
  if (json) PrintJson(Json::object({{"error", message}, {"status", static_cast<int>(status)}}));
  return status;
}

ExitStatus Main(const std::vector<std::string>& words) {
  const bool json = std::count(words.begin(), words.end(), "--json") > 0;
  try {
    Arguments arguments;
    const Command* command = ParseCommandLine(words, arguments);
    if (command == nullptr) return kSuccess;
    SetQuiet(arguments.quiet);
    const ExitStatus status = command->run(arguments);
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
    return ReportFailure("cannot write to standard output", kBadUsage, false);
  } catch (const Error& error) {
    const bool device = error.kind() == ErrorKind::kDevice || error.kind() == ErrorKind::kNoDevice;
    return ReportFailure(error.what(), device ? kDeviceFailure : kBadUsage, json);
  } catch (const std::bad_alloc&) {
    return ReportFailure("out of host memory", kBadUsage, json);
  } catch (const std::exception& error) {
    return ReportFailure(error.what(), kBadUsage, json);
  }
}

}  // namespace

Span<Command> Commands() { return kCommands; }

}  // namespace onnxcl::cli

int main(int argc, char** argv) {
  // A write past the file size limit then fails like any other, and its partial file is removed.
  std::signal(SIGXFSZ, SIG_IGN);
  return onnxcl::cli::Main({argv + 1, argv + argc});
}
