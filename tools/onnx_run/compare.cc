#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "tools/onnx_run/command_line.h"
#include "tools/onnx_run/commands.h"
#include "tools/onnx_run/compare/input_sets.h"
#include "tools/onnx_run/compare/layers.h"
#include "tools/onnx_run/console.h"
#include "tools/onnx_run/outputs.h"

namespace onnxcl::cli {
namespace {

constexpr double kFp32Bound = 1e-4;
constexpr double kNarrowBound = 1e-2;
constexpr int kDefaultTop = 5;

// Decides what each output must meet: the flags, else the folder's bounds, else the defaults.
class Bounds {
 public:
  Bounds(const Arguments& arguments, FolderSettings folder, bool model_is_narrow)
      : flags_{arguments.rtol, arguments.atol}, folder_(std::move(folder)) {
    const Precision precision = arguments.model_options.precision;
    default_rel_l2_ = model_is_narrow || precision != Precision::kFp32 ? kNarrowBound : kFp32Bound;
    narrower_than_folder_ = precision != WithFlags({}, folder_.flags).precision;
  }

  Tolerance ForOutput(size_t index, DType dtype, std::optional<double> step) const {
    if (!flags_.empty()) return flags_;
    Tolerance tolerance = folder_.ToleranceOf(index);
    if (!tolerance.empty()) {
      if (narrower_than_folder_) tolerance.rel_l2 = ForLayers();
      return tolerance;
    }
    if (step) return {.atol = IsFloat(dtype) ? OneStep(*step) : *step};
    if (!IsFloat(dtype)) return {.atol = 0};
    return {.rel_l2 = IsNarrowFloat(dtype) ? kNarrowBound : default_rel_l2_};
  }

  double ForLayers() const {
    const double stated = folder_.tolerance.rel_l2.value_or(default_rel_l2_);
    return flags_.rel_l2.value_or(narrower_than_folder_ ? std::max(stated, kNarrowBound) : stated);
  }

 private:
  Tolerance flags_;
  FolderSettings folder_;
  double default_rel_l2_;
  bool narrower_than_folder_;
};

// The share of the reference's best k classes that are among ours, over all rows.
std::optional<double> TopAgreement(const Datum& ours, const Datum& theirs, int k) {
  const Tensor& scores = theirs.tensor;
  const int64_t classes = ClassCount(scores);
  if (scores.size() == 0 || classes < 2 || scores.dtype() == DType::kString ||
      DescribeType(ours) != DescribeType(theirs)) {
    return std::nullopt;
  }
  double shared = 0;
  double total = 0;
  for (int64_t row = 0; row < scores.size() / classes; ++row) {
    const std::vector<int64_t> our_top = TopClasses(ours.tensor, row, k);
    for (const int64_t index : TopClasses(scores, row, k)) {
      shared += static_cast<double>(std::count(our_top.begin(), our_top.end(), index));
      ++total;
    }
  }
  return shared / total;
}

void KeepLowest(std::optional<double> value, std::optional<double>& lowest) {
  if (value && (!lowest || *value < *lowest)) lowest = value;
}

void CompareSet(const std::vector<Datum>& ours, size_t set, const Reference& reference,
                Comparison& comparison) {
  const std::vector<Datum> theirs = reference.Outputs(set);
  const std::vector<Datum> moved = reference.MovedOutputs(set);
  for (size_t i = 0; i < ours.size(); ++i) {
    OutputComparison& output = comparison.outputs[i];
    KeepWorst(Measure(ours[i], theirs[i]), output.difference);
    KeepLowest(TopAgreement(ours[i], theirs[i], 1), output.top_1_agreement);
    KeepLowest(TopAgreement(ours[i], theirs[i], comparison.top_k), output.top_k_agreement);
    output.one_ulp_rel_l2 = std::max(output.one_ulp_rel_l2, Measure(moved[i], theirs[i]).rel_l2);
    if (output.mismatch) continue;
    output.mismatch = FindMismatch(ours[i], theirs[i], output.tolerance);
    if (!output.mismatch) continue;
    if (comparison.input_sets > 1) absl::StrAppend(&*output.mismatch, " in input set ", set);
    if (!comparison.first_failing_set) comparison.first_failing_set = set;
  }
}

Comparison Describe(const Session& session, const Reference& reference, const Bounds& bounds,
                    const Arguments& arguments) {
  Comparison comparison = {
      .model = session.path(),
      .device = session.device_name(),
      .precision = Name(arguments.model_options.precision),
      .reference = absl::StrCat("onnxruntime ", reference.version(), ", graph optimisation ",
                                arguments.optimize_reference ? "on" : "off"),
      .top_k = arguments.top > 0 ? arguments.top : kDefaultTop,
      .layer_bound = bounds.ForLayers()};
  if (!arguments.reference_model.empty()) {
    absl::StrAppend(&comparison.reference, ", running ", arguments.reference_model);
  }
  for (const ValueInfo& output : session.info().outputs) {
    const size_t index = comparison.outputs.size();
    const std::optional<double> step = reference.output_steps()[index];
    comparison.outputs.push_back({output.name, bounds.ForOutput(index, output.dtype, step), step});
  }
  return comparison;
}

FolderSettings SettingsToSave(const Comparison& comparison, const ModelOptions& options) {
  FolderSettings settings = {.flags = {"--precision", comparison.precision}};
  if (options.precision == Precision::kFp32) settings.flags.clear();
  for (const std::string& node : options.fp32_nodes) {
    settings.flags.insert(settings.flags.end(), {"--fp32-node", node});
  }
  for (const OutputComparison& output : comparison.outputs) {
    settings.outputs.push_back(output.tolerance);
  }
  if (!settings.outputs.empty()) settings.tolerance = settings.outputs.front();
  const auto is_common = [&](const Tolerance& own) { return own == settings.tolerance; };
  if (std::all_of(settings.outputs.begin(), settings.outputs.end(), is_common)) {
    settings.outputs.clear();
  }
  return settings;
}

void AddModelFiles(const std::string& model, const std::string& folder, Reference& reference,
                   files::OutputFiles& written) {
  written.Add(files::Join(folder, "model.onnx"), files::ReadFile(model));
  for (const std::string& location : reference.ExternalFiles(model)) {
    const std::filesystem::path relative = std::filesystem::path(location).lexically_normal();
    if (relative.empty() || relative.is_absolute() || *relative.begin() == "..") {
      Fail(ErrorKind::kInvalidModel, "the weights '", location, "' lie outside the model's folder");
    }
    written.Add(folder / relative,
                files::ReadFile(std::filesystem::path(model).parent_path() / relative));
  }
}

void SaveReference(const Session& session, const std::vector<Inputs>& sets, Reference& reference,
                   const Comparison& comparison, const Arguments& arguments) {
  const std::string& folder = arguments.save;
  if (files::IsFolder(folder) && DataSets(folder).size() > sets.size()) {
    Fail(ErrorKind::kInvalidInput, "--save ", folder,
         ": it holds other data sets, which would be tested too; choose a new folder");
  }
  files::OutputFiles written;
  AddModelFiles(session.path(), folder, reference, written);
  for (size_t set = 0; set < sets.size(); ++set) {
    const std::string path = files::Join(folder, absl::StrCat("test_data_set_", set));
    AddDataSet(path, "input", session.info().inputs, sets[set].values, written);
    AddDataSet(path, "output", session.info().outputs, reference.Outputs(set), written);
  }
  AddFolderSettings(folder, SettingsToSave(comparison, arguments.model_options), written);
  written.Commit();
  Note("saved the reference; check it with: onnx-run test ", folder);
}

}  // namespace

ExitStatus CompareCommand(const Arguments& given) {
  Arguments arguments = given;
  if (given.inputs.empty() && files::IsFolder(given.model) && !DataSets(given.model).empty()) {
    arguments.inputs = {given.model};
  }
  const FolderSettings settings = SettingsOfInputs(arguments);
  arguments.model_options = WithFlags(given.model_options, settings.flags);

  Session session(arguments);
  const std::vector<Inputs> sets = PrepareInputSets(session.info(), arguments);
  // Ours first: on bad inputs, its message names the remedy.
  std::vector<std::vector<Datum>> ours;
  for (const Inputs& inputs : sets) ours.push_back(session.Run(inputs));

  Python python;
  Reference reference(
      python, given.reference_model.empty() ? session.path() : ModelPath(given.reference_model),
      session.info(), sets, given.optimize_reference);
  const Bounds bounds(arguments, settings, reference.is_narrow());
  Comparison comparison = Describe(session, reference, bounds, arguments);
  comparison.input_sets = sets.size();
  for (size_t set = 0; set < sets.size(); ++set) CompareSet(ours[set], set, reference, comparison);

  if (given.layers || !given.report.empty() || !comparison.passed()) {
    const size_t set = comparison.first_failing_set.value_or(0);
    try {
      CompareLayers(session, sets[set], set, reference, comparison);
    } catch (const Error& error) {
      // A failed comparison stands even if its cause cannot be traced.
      if (comparison.passed()) throw;
      Log(LogLevel::kWarning, absl::StrCat("the layers cannot be compared: ", error.what()));
      comparison.layers.clear();
      comparison.divergence.reset();
    }
  }
  if (!given.save.empty()) SaveReference(session, sets, reference, comparison, arguments);
  if (!given.report.empty()) {
    python.Run(kReportScript, ToJson(comparison));
    files::WriteFile(given.report, files::ReadFile(python.File("report.html")));
  }
  if (given.json) {
    PrintJson(ToJson(comparison));
  } else {
    PrintComparison(comparison, given.layers);
  }
  return comparison.passed() ? kSuccess : kCheckFailed;
}

}  // namespace onnxcl::cli
