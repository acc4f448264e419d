#include <algorithm>
#include <nlohmann/json.hpp>

#include "tools/onnx_run/command_line.h"
#include "tools/onnx_run/commands.h"
#include "tools/onnx_run/compare/bounds.h"
#include "tools/onnx_run/compare/diagnosis.h"
#include "tools/onnx_run/compare/fix.h"
#include "tools/onnx_run/compare/input_sets.h"
#include "tools/onnx_run/compare/save.h"
#include "tools/onnx_run/console.h"
#include "tools/onnx_run/outputs.h"

namespace onnxcl::cli {
namespace {

constexpr int kDefaultTop = 5;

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

// Returns whether the outputs alone show that the set passes.
bool CompareSet(const std::vector<Datum>& ours, size_t set, const Reference& reference,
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
  return PassWithoutLayers(ours, theirs, comparison);
}

Reference RunReference(Python& python, Session& session, const std::vector<Inputs>& sets,
                       const Arguments& arguments) {
  const std::string& other = arguments.reference_model;
  try {
    return {python, other.empty() ? session.path() : ModelPath(other), session, sets,
            arguments.optimize_reference};
  } catch (const Error&) {
    // On bad inputs, our message names the remedy.
    for (const Inputs& inputs : sets) session.Run(inputs);
    throw;
  }
}

Comparison Describe(const Session& session, const Reference& reference, const Bounds& bounds,
                    const Arguments& arguments) {
  Comparison comparison = {
      .model = session.path(),
      .device = session.device_name(),
      .precision = arguments.model_options.precision,
      .reference = absl::StrCat("onnxruntime ", reference.version(), ", graph optimisation ",
                                arguments.optimize_reference ? "on" : "off"),
      .reference_is_another_model = !arguments.reference_model.empty(),
      .edits = reference.edits(),
      .top_k = arguments.top > 0 ? arguments.top : kDefaultTop,
      .layer_bound = bounds.ForLayers()};
  if (!arguments.reference_model.empty()) {
    absl::StrAppend(&comparison.reference, ", running ", arguments.reference_model);
  }
  // The host reference shows no layers.
  const bool layers_can_decide = reference.is_quantized() && session.device() != nullptr;
  for (const ValueInfo& output : session.info().outputs) {
    const size_t index = comparison.outputs.size();
    const std::optional<double> step = reference.output_steps()[index];
    const Tolerance tight = bounds.ForOutput(index, output.dtype, step);
    const Tolerance wide = bounds.ForOutputOfRightLayers(index, output.dtype, step);
    comparison.outputs.push_back({output.name, layers_can_decide ? wide : tight, tight, step});
  }
  return comparison;
}

// The outputs of these sets are close, but only right layers make that a pass.
void JudgeByLayers(Session& session, const std::vector<Inputs>& sets,
                   const std::vector<size_t>& undecided, Reference& reference, bool with_times,
                   Comparison& comparison) {
  for (const size_t set : undecided) {
    comparison.judged_by_layers = true;
    CompareLayers({session, sets[set], set, reference, comparison}, with_times);
    if (!comparison.FirstLayer(&LayerComparison::diverges) && comparison.layers_explain_outputs) {
      continue;
    }
    comparison.first_failing_set = set;
    return;
  }
}

void FindCause(const Analysis& analysis, bool with_times) {
  Comparison& comparison = analysis.comparison;
  try {
    if (!comparison.judged_by_layers) CompareLayers(analysis, with_times);
    Diagnose(analysis);
  } catch (const Error& error) {
    // A failed comparison stands even if its cause cannot be traced.
    Log(LogLevel::kWarning, absl::StrCat("the cause cannot be traced: ", error.what()));
    comparison.diagnosis = {Cause::kUnknown};
    comparison.suspects.clear();
    comparison.layers.clear();
  }
}

}  // namespace

ExitStatus CompareCommand(const Arguments& given) {
  Arguments arguments = given;
  if (given.inputs.empty() && files::IsFolder(given.model) && !DataSets(given.model).empty()) {
    arguments.inputs = {given.model};
  }
  const FolderSettings settings = SettingsOfInputs(arguments);
  arguments.model_options = WithFlags(given.model_options, settings.flags);
  if (!given.fix.empty()) CheckFixArguments(arguments);

  Session session(arguments);
  const std::vector<Inputs> sets = PrepareInputSets(session.info(), arguments);
  Python python;
  Reference reference = RunReference(python, session, sets, arguments);
  if (reference.edits().fixed_draws > 0) session.Replace(reference.OurModel());
  const Bounds bounds(arguments, settings, reference.is_narrow());
  Comparison comparison = Describe(session, reference, bounds, arguments);
  comparison.input_sets = sets.size();
  if (!given.fix.empty()) {
    session = session.With(FixPrecision(session, sets, reference, arguments, comparison));
    comparison.precision = session.options().precision;
  }

  std::vector<size_t> undecided;
  for (size_t set = 0; set < sets.size(); ++set) {
    if (!CompareSet(session.Run(sets[set]), set, reference, comparison)) undecided.push_back(set);
  }
  const bool shows_layers = given.layers || !given.report.empty();
  if (comparison.passed())
    JudgeByLayers(session, sets, undecided, reference, shows_layers, comparison);
  const size_t set = comparison.first_failing_set.value_or(0);
  const Analysis analysis = {session, sets[set], set, reference, comparison};
  if (!comparison.passed()) {
    FindCause(analysis, shows_layers);
  } else if (shows_layers && !comparison.judged_by_layers) {
    CompareLayers(analysis, true);
  }

  if (!given.save.empty()) SaveReference(session, sets, reference, comparison, arguments);
  if (!given.report.empty()) {
    python.Run("report.py", ToJson(comparison));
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
