#include "tools/onnx_run/compare/verdict.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "runtime/base/precision.h"
#include "tools/onnx_run/console.h"
#include "tools/onnx_run/launches.h"

namespace onnxcl::cli {
namespace {

using absl::StrCat;

// "1 node", "2 nodes"
std::string Count(size_t count, const char* noun) {
  return StrCat(count, " ", noun, count == 1 ? "" : "s");
}

double WorstRelL2(const Comparison& comparison) {
  double worst = 0;
  for (const OutputComparison& output : comparison.outputs) {
    worst = std::max(worst, output.difference.rel_l2);
  }
  return worst;
}

std::string TimeOrFailure(std::optional<double> milliseconds) {
  return milliseconds ? FormatMilliseconds(*milliseconds) : "an error";
}

Verdict FixVerdict(const Comparison& comparison) {
  const PrecisionFix& fix = *comparison.fix;
  const char* precision = Name(comparison.precision);
  const bool has_patterns =
      std::ranges::any_of(fix.nodes, [](const std::string& x) { return x.ends_with('*'); });
  const std::string kept = has_patterns ? StrCat("the nodes of ", Count(fix.nodes.size(), "line"))
                                        : Count(fix.nodes.size(), "node");
  return {
      StrCat(precision, " meets the bound with ", kept, " in float32"),
      absl::StrFormat("Relative L2 is %s, and %.0f%% of the multiply-adds stay narrow. A run "
                      "takes %s, against %s in plain %s and %s in float32.",
                      FormatNumber(WorstRelL2(comparison)),
                      std::floor(100 * fix.narrow_share_of_multiply_adds),
                      TimeOrFailure(fix.fixed_ms), TimeOrFailure(fix.narrow_ms), precision,
                      TimeOrFailure(fix.fp32_ms)),
      StrCat("Run with --precision-file ", fix.file, ", or give it as the option precision_file.")};
}

Verdict PassingVerdict(const Comparison& comparison) {
  if (comparison.fix && comparison.fix->succeeded) return FixVerdict(comparison);
  const std::string worst = FormatNumber(WorstRelL2(comparison));
  if (comparison.judged_by_layers) {
    return {
        "the quantized model agrees",
        StrCat("On the reference's inputs, each of its ", Count(comparison.layers.size(), "layer"),
               " differs only by rounding. Steps that land the other way spread, and leave the "
               "outputs at relative L2 ",
               worst, ".")};
  }
  Verdict verdict = {"the outputs agree", StrCat("The worst relative L2 is ", worst, ".")};
  if (comparison.edits.shortcuts > 0) {
    absl::StrAppend(&verdict.reason, " By default onnxruntime would differ by ",
                    FormatNumber(comparison.edits.shortcut_rel_l2),
                    ", through its own shortcut of rounding activations (accuracy_level).");
  }
  return verdict;
}

std::string BranchReason(const Branch& branch) {
  return StrCat(FormatNodes({branch.node}), " reads values of '", branch.tensor,
                "' that lie within rounding of where its result jumps, and ",
                Count(branch.elements, "element"), " went the other way.");
}

// Why rounding matters so much, in one layer or in all.
std::string RoundingReason(const Comparison& comparison) {
  const Diagnosis& diagnosis = comparison.diagnosis;
  if (diagnosis.branch) return BranchReason(*diagnosis.branch);
  if (diagnosis.layer) {
    const LayerComparison& layer = comparison.layers[*diagnosis.layer];
    return StrCat(FormatLayer(layer.nodes), " turns rounding into a relative L2 of ",
                  FormatNumber((layer.diverges ? layer.isolated : layer.accumulated).rel_l2), ".");
  }
  std::string reason = "No layer is wrong by itself: their rounding adds up.";
  if (comparison.suspects.empty()) return reason;
  const Suspect& first = comparison.suspects.front();
  return StrCat(reason, " That of ", FormatLayer(comparison.layers[first.layer].nodes),
                " alone moves the outputs by ", FormatNumber(first.effect.value_or(0)), ", of ",
                FormatNumber(WorstRelL2(comparison)), " in all.");
}

std::string DifferenceReason(const Comparison& comparison) {
  if (!comparison.diagnosis.layer) {
    return StrCat("The output '", comparison.arbitration->tensor,
                  "' goes wrong where no layer shows it, as in a loop's body or a host op.");
  }
  const LayerComparison& layer = comparison.layers[*comparison.diagnosis.layer];
  return StrCat(FormatLayer(layer.nodes), " is off by a relative L2 of ",
                FormatNumber(layer.isolated.rel_l2),
                " on the reference's own inputs, which rounding does not explain.");
}

Verdict OurFaultVerdict(const Comparison& comparison) {
  const bool is_sure = comparison.arbitration->supports == "onnxruntime";
  Verdict verdict = {is_sure ? "onnxcl is wrong" : "onnxcl is probably wrong",
                     DifferenceReason(comparison),
                     "Report it with the folder that --save DIR --layers writes. If it passes on "
                     "another --device, name this one's driver."};
  if (comparison.diagnosis.layer) {
    absl::StrAppend(&verdict.reason, " Kernel: ",
                    absl::StrJoin(comparison.layers[*comparison.diagnosis.layer].kernels, ", "),
                    ".");
  }
  return verdict;
}

Verdict OverflowVerdict(const Comparison& comparison, const std::string& fix) {
  const LayerComparison& layer = comparison.layers[*comparison.diagnosis.layer];
  return {"a value overflows",
          StrCat(FormatLayer(layer.nodes), " is the first, with ", layer.isolated.overflows,
                 " NaN or infinite elements. It is stored as ", Name(layer.stored_type),
                 ", and the reference reaches ", FormatNumber(layer.isolated.largest_wanted), "."),
          comparison.is_narrow() ? fix
                                 : "The model asks for that type: export these nodes in float32."};
}

Verdict FailingVerdict(const Comparison& comparison) {
  const std::string fix = "Add --fix FILE to find the nodes to keep in float32.";
  const std::string own_measure =
      "Neither runtime is at fault: judge the outputs by a measure that suits the task, or widen "
      "--rtol.";
  switch (comparison.diagnosis.cause) {
    case Cause::kOurFault:
      return OurFaultVerdict(comparison);
    case Cause::kReferenceFault:
      return {"onnxruntime is wrong, or takes a shortcut",
              DifferenceReason(comparison) + " ONNX's reference evaluator agrees with onnxcl.",
              "Keep onnxcl's result, or compare with another version of onnxruntime or on another "
              "CPU."};
    case Cause::kModelsDiffer:
      return {"the two models differ", DifferenceReason(comparison),
              "Compare these nodes and their weights in the two files."};
    case Cause::kOverflow:
      return OverflowVerdict(comparison, fix);
    case Cause::kLostPrecision:
      return {StrCat(Name(comparison.precision), " loses too much precision"),
              RoundingReason(comparison), fix};
    case Cause::kBranchesOnNoise:
      return {"the model branches on rounding noise", RoundingReason(comparison), own_measure};
    case Cause::kAmplifiesRounding:
      return {"the model amplifies rounding", RoundingReason(comparison), own_measure};
    case Cause::kRandomDraws:
      return {"the two sides draw other random numbers",
              StrCat(Count(comparison.edits.free_draws, "random op"),
                     " could not be given fixed draws."),
              "Export the model for opset 15 or later, or make the noise an input."};
    default:
      return {"the outputs differ", "No layer shows why.",
              "Make the tensors before the output into outputs too, or try another --device."};
  }
}

std::string SubstitutionFinding(const Comparison& comparison) {
  const Substitution& substitution = *comparison.substitution;
  std::string text =
      StrCat("With the reference's value for layer ", comparison.suspects[0].layer, ", '",
             comparison.layers[comparison.suspects[0].layer].name,
             "', the outputs' relative L2 goes from ", FormatNumber(substitution.none), " to ",
             FormatNumber(substitution.first_suspect));
  if (comparison.suspects.size() > 1) {
    absl::StrAppend(&text, "; with those for all ", comparison.suspects.size(), " suspects, to ",
                    FormatNumber(substitution.all_suspects));
  }
  return text + ".";
}

std::string ArbitrationFinding(const Arbitration& arbitration) {
  if (arbitration.supports.empty()) {
    return StrCat("ONNX's reference evaluator cannot run the nodes that give '", arbitration.tensor,
                  "': ", arbitration.failure);
  }
  return StrCat("On '", arbitration.tensor, "', ONNX's reference evaluator supports ",
                arbitration.supports, ": its relative L2 is ", FormatNumber(arbitration.our_rel_l2),
                " to onnxcl and ", FormatNumber(arbitration.onnxruntime_rel_l2),
                " to onnxruntime.");
}

void AddOutputFindings(const Comparison& comparison, std::vector<std::string>& findings) {
  const auto fails = [](const OutputComparison& output) { return output.mismatch.has_value(); };
  const auto first = std::ranges::find_if(comparison.outputs, fails);
  if (first == comparison.outputs.end()) return;
  findings.push_back(StrCat("Output '", first->name, "': ", *first->mismatch, "."));
  if (const auto failing = std::ranges::count_if(comparison.outputs, fails); failing > 1) {
    absl::StrAppend(&findings.back(), " In all, ", failing, " outputs fail.");
  }
  if (first->one_ulp_rel_l2 * 10 < first->difference.rel_l2) return;
  findings.push_back(StrCat("A one-ulp change of input moves onnxruntime's own '", first->name,
                            "' by ", FormatNumber(first->one_ulp_rel_l2), "."));
}

std::string FixFinding(const PrecisionFix& fix) {
  if (!fix.succeeded) {
    return StrCat("Even float32 misses the bound, so ", fix.file,
                  " was not written; the figures here are those of float32.");
  }
  return StrCat("The search took ", Count(fix.trials, "trial"), " and built ",
                Count(fix.programs_built, "program"), ".",
                fix.ran_out_of_time ? " A larger --budget may find a smaller set." : "");
}

}  // namespace

Verdict VerdictOf(const Comparison& comparison) {
  return comparison.passed() ? PassingVerdict(comparison) : FailingVerdict(comparison);
}

std::vector<std::string> Findings(const Comparison& comparison) {
  std::vector<std::string> findings;
  if (comparison.fix) findings.push_back(FixFinding(*comparison.fix));
  AddOutputFindings(comparison, findings);
  if (comparison.substitution) findings.push_back(SubstitutionFinding(comparison));
  if (comparison.arbitration) findings.push_back(ArbitrationFinding(*comparison.arbitration));
  if (comparison.passed() && !comparison.layers.empty()) {
    const auto past = std::ranges::count(comparison.layers, true, &LayerComparison::diverges);
    findings.push_back(past == 0
                           ? StrCat("All ", comparison.layers.size(), " layers agree.")
                           : StrCat("Past the bound in isolation, without failing the outputs: ",
                                    Count(past, "layer"), "."));
  }
  const ReferenceEdits& edits = comparison.edits;
  if (edits.shortcuts > 0) {
    findings.push_back(StrCat("The reference ran without the accuracy_level of ",
                              Count(edits.shortcuts, "node"), ", which moves its outputs by ",
                              FormatNumber(edits.shortcut_rel_l2), "."));
  }
  if (edits.fixed_draws > 0) {
    findings.push_back(
        StrCat("Both sides got the same draws for ", Count(edits.fixed_draws, "random op"), "."));
  }
  return findings;
}

const char* Name(Cause cause) {
  constexpr const char* kNames[] = {
      "none",           "our_fault",         "reference_fault",    "models_differ", "overflow",
      "lost_precision", "branches_on_noise", "amplifies_rounding", "random_draws",  "unknown"};
  static_assert(std::size(kNames) == static_cast<size_t>(Cause::kUnknown) + 1);
  return kNames[static_cast<int>(cause)];
}

}  // namespace onnxcl::cli
