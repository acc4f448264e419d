#include "runtime/selftest/selftest.h"

#include <algorithm>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "runtime/selftest/report.h"
#include "tools/onnx_run/commands.h"
#include "tools/onnx_run/console.h"
#include "tools/onnx_run/session.h"

namespace onnxcl::cli {
namespace {

using selftest::CaseResult;

// A failure shows the kernels' parameters too.
void PrintCase(const CaseResult& result) {
  std::vector<std::string> variants;
  for (const std::string& kernel : result.kernels) {
    std::string name = result.failure.empty() ? kernel.substr(0, kernel.find(':')) : kernel;
    if (std::ranges::count(variants, name) == 0) variants.push_back(std::move(name));
  }
  Print(absl::StrFormat("%s %-52s error %-8.2g [%s]", result.failure.empty() ? "ok  " : "FAIL",
                        result.name, result.error, absl::StrJoin(variants, " ")),
        result.failure.empty() ? "" : " ", result.failure);
  // A driver that crashes should not take the lines so far with it.
  std::fflush(stdout);
}

Json CaseJson(const CaseResult& result) {
  return Json::object({{"name", result.name},
                       {"passed", result.failure.empty()},
                       {"kernels", result.kernels},
                       {"error", result.error},
                       {"allowed_error", result.allowed_error},
                       {"failure", result.failure}});
}

}  // namespace

ExitStatus SelfTestCommand(const Arguments& arguments) {
  const std::shared_ptr<ocl::Device> device = OpenDevice(arguments);
  if (device == nullptr) Fail(ErrorKind::kInvalidInput, "selftest needs an OpenCL device");
  // Each case would report its own compiling.
  SetQuiet(true);
  Json cases = Json::array();
  int passed = 0;
  int failed = 0;
  const selftest::SelfTestOptions options = {arguments.model_options, arguments.filters,
                                             arguments.thorough, Announce};
  const auto see_case = [&](const CaseResult& result) {
    ++(result.failure.empty() ? passed : failed);
    cases.push_back(CaseJson(result));
    if (!arguments.json) PrintCase(result);
  };
  if (arguments.report.empty()) {
    selftest::SelfTest(device, options, see_case);
  } else {
    selftest::WriteReport(device, {arguments.report, ONNXCL_VERSION, options, see_case});
  }
  if (passed + failed == 0) {
    Fail(ErrorKind::kInvalidInput, "no case matches --filter and --variant on this device");
  }
  if (arguments.json) {
    PrintJson(Json::object({{"device", device->info().name},
                            {"passed", passed},
                            {"failed", failed},
                            {"cases", cases}}));
  } else {
    Print(passed, " passed, ", failed, " failed");
  }
  return failed == 0 ? kSuccess : kCheckFailed;
}

}  // namespace onnxcl::cli
