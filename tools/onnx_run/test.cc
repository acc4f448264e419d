#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "absl/strings/str_join.h"
#include "tools/onnx_run/command_line.h"
#include "tools/onnx_run/commands.h"
#include "tools/onnx_run/console.h"
#include "tools/onnx_run/saved_layers.h"
#include "tools/onnx_run/session.h"
#include "tools/onnx_run/test_data.h"

namespace onnxcl::cli {
namespace {

struct CaseResult {
  // Empty if the case passed.
  std::string message;
  // It could not be loaded or run, as opposed to giving other values.
  bool is_error = false;
  bool device_failed = false;
  // The worst over all outputs and data sets.
  double rel_l2 = 0;
  double max_abs = 0;
  int64_t launches = 0;
  int64_t host_nodes = 0;
  double milliseconds = 0;
  std::optional<LayerCheck> layers;

  bool passed() const { return message.empty() && !is_error; }
};

// `seen` keeps a cycle of links from being followed for ever.
void FindCases(const std::string& folder, std::set<std::string>& seen,
               std::vector<std::string>& cases) {
  if (!seen.insert(std::filesystem::canonical(folder)).second) return;
  if (!DataSets(folder).empty()) return cases.push_back(folder);
  for (const std::string& path : files::ListFolder(folder)) {
    if (files::IsFolder(path)) FindCases(path, seen, cases);
  }
}

std::vector<std::string> FindCases(const std::vector<std::string>& folders) {
  std::vector<std::string> cases;
  for (const std::string& folder : folders) {
    if (!files::IsFolder(folder)) Fail(ErrorKind::kInvalidInput, "'", folder, "' is not a folder");
    const size_t before = cases.size();
    std::set<std::string> seen;
    FindCases(folder, seen, cases);
    if (cases.size() > before) continue;
    Fail(ErrorKind::kInvalidInput, "no test data in '", folder,
         "': expected model.onnx beside test_data_set_0/, at any depth");
  }
  return cases;
}

// model.onnx, or the folder's only model.
std::string FindModel(const std::string& folder) {
  std::vector<std::string> models = files::ListFolder(folder);
  std::erase_if(models, [](const std::string& path) { return !path.ends_with(".onnx"); });
  return ModelPath(models.size() == 1 ? models.front() : folder);
}

void CheckDataSet(const std::string& set, const ModelInfo& model, const FolderSettings& settings,
                  RunContext& context, CaseResult& result) {
  const std::vector<Datum> inputs = ReadDataSet(set, "input", model.inputs);
  const std::vector<Datum> wanted = ReadDataSet(set, "output", model.outputs);
  RunReport report;
  const std::vector<Datum> got = context.Run(inputs, {.report = &report});
  result.launches = std::max(result.launches, report.launches);
  result.host_nodes = std::max(result.host_nodes, report.host_nodes);
  for (size_t i = 0; i < wanted.size(); ++i) {
    const Difference difference = Measure(got[i], wanted[i]);
    result.rel_l2 = std::max(result.rel_l2, difference.rel_l2);
    result.max_abs = std::max(result.max_abs, difference.max_abs);
    const std::optional<std::string> mismatch =
        FindMismatch(got[i], wanted[i], settings.ToleranceOf(i));
    if (!mismatch || !result.message.empty()) continue;
    result.message =
        absl::StrCat(files::BaseName(set), ", output '", model.outputs[i].name, "': ", *mismatch);
  }
}

void CheckLayers(const std::string& folder, const ModelInfo& model, RunContext& context,
                 CaseResult& result) {
  for (const std::string& set : DataSets(folder)) {
    if (!HasSavedLayers(set)) continue;
    result.layers = CheckSavedLayers(set, ReadDataSet(set, "input", model.inputs), context);
    if (result.layers->bad.empty()) continue;
    const std::string outputs = result.message.empty() ? "" : ". " + result.message;
    result.message = absl::StrCat(files::BaseName(set), ", ", Describe(*result.layers), outputs);
    return;
  }
  if (!result.layers) {
    Fail(ErrorKind::kInvalidInput,
         "it holds no layers; store them with 'onnx-run compare MODEL --save DIR --layers'");
  }
  if (result.passed()) return;
  absl::StrAppend(&result.message, ". ", Describe(*result.layers));
}

CaseResult RunCase(const std::string& folder, const std::shared_ptr<ocl::Device>& device,
                   const Arguments& arguments) {
  const Stopwatch stopwatch;
  CaseResult result;
  try {
    FolderSettings settings = ReadFolderSettings(folder);
    const Tolerance tolerance = {arguments.rel_l2, arguments.atol, arguments.rtol};
    if (!tolerance.empty()) settings = {.tolerance = tolerance, .flags = settings.flags};
    const std::shared_ptr<Model> model = Model::Load(
        {.path = FindModel(folder)}, device, WithFlags(arguments.model_options, settings.flags));
    RunContext context(model);
    for (const std::string& set : DataSets(folder)) {
      CheckDataSet(set, model->info(), settings, context, result);
    }
    if (arguments.layers) CheckLayers(folder, model->info(), context, result);
  } catch (const std::exception& failure) {
    const auto* error = dynamic_cast<const Error*>(&failure);
    result.message = failure.what();
    result.is_error = true;
    result.device_failed = error != nullptr && error->kind() == ErrorKind::kDevice;
  }
  result.milliseconds = stopwatch.Milliseconds();
  return result;
}

Json CaseJson(const std::string& folder, const CaseResult& result) {
  const auto measured = [&](double value) { return result.is_error ? Json() : Json(value); };
  const char* failure = result.is_error ? "error" : "failed";
  return Json::object({{"name", files::BaseName(folder)},
                       {"path", folder},
                       {"passed", result.passed()},
                       {"verdict", result.passed() ? "passed" : failure},
                       {"message", result.message},
                       {"error", measured(result.rel_l2)},
                       {"max_abs_error", measured(result.max_abs)},
                       {"layers", result.layers ? ToJson(*result.layers) : Json()},
                       {"launches", result.launches},
                       {"host_nodes", result.host_nodes},
                       {"time_ms", result.milliseconds}});
}

void PrintCase(const std::string& folder, const CaseResult& result) {
  if (!result.passed()) return Print("FAIL ", folder, ": ", result.message);
  Print("PASS ", folder, " (relative L2 ", FormatNumber(result.rel_l2), ", ", result.launches,
        " launches, ", result.host_nodes, " host nodes",
        result.layers ? "; " + Describe(*result.layers) : "", ")");
}

}  // namespace

ExitStatus TestCommand(const Arguments& arguments) {
  const std::vector<std::string> folders = FindCases(arguments.folders);
  const std::shared_ptr<ocl::Device> device = OpenDevice(arguments);
  if (!arguments.json) Print("device: ", DeviceName(device.get()));
  Json cases = Json::array();
  size_t passed = 0;
  size_t device_failures = 0;
  int64_t host_nodes = 0;
  for (size_t i = 0; i < folders.size(); ++i) {
    if (arguments.json) {
      Log(LogLevel::kProgress, absl::StrCat("test ", i + 1, " of ", folders.size()));
    }
    const CaseResult result = RunCase(folders[i], device, arguments);
    passed += result.passed();
    device_failures += result.device_failed;
    host_nodes += result.host_nodes;
    cases.push_back(CaseJson(folders[i], result));
    if (!arguments.json) PrintCase(folders[i], result);
  }
  const size_t failed = folders.size() - passed;
  if (arguments.json) {
    PrintJson(Json::object({{"device", DeviceName(device.get())},
                            {"passed", passed},
                            {"failed", failed},
                            {"host_nodes", host_nodes},
                            {"programs_built", device ? device->statistics().programs_built : 0},
                            {"cases", cases}}));
  } else {
    Print(passed, " passed, ", failed, " failed");
  }
  if (failed == 0) return kSuccess;
  return device_failures == failed ? kDeviceFailure : kCheckFailed;
}

}  // namespace onnxcl::cli
