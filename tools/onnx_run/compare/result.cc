#include "tools/onnx_run/compare/result.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "tools/onnx_run/console.h"
#include "tools/onnx_run/launches.h"

namespace onnxcl::cli {
namespace {

std::optional<double> InSteps(const Difference& difference, std::optional<double> step) {
  if (!step || *step == 0) return std::nullopt;
  return difference.max_abs / *step;
}

std::vector<std::string> OverflowingNodes(const Comparison& comparison) {
  std::vector<std::string> names;
  for (const LayerComparison& layer : comparison.layers) {
    if (!layer.overflows) continue;
    for (const NodeName& node : layer.nodes) {
      if (std::count(names.begin(), names.end(), node.name) == 0) names.push_back(node.name);
    }
  }
  return names;
}

std::string ShellQuoted(const std::string& word) {
  const bool plain = std::all_of(word.begin(), word.end(), [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '/' || c == '.' || c == '-';
  });
  return plain && !word.empty() ? word : "'" + absl::StrReplaceAll(word, {{"'", "'\\''"}}) + "'";
}

std::string DivergenceFinding(const Comparison& comparison) {
  const LayerComparison& layer = comparison.layers[comparison.divergence->layer];
  const std::string where = absl::StrCat(FormatNodes(layer.nodes), ", tensor '", layer.name, "'");
  if (comparison.divergence->kind == Divergence::Kind::kOverflows) {
    return absl::StrCat("First overflow: ", where, ". It is stored as ", Name(layer.stored_type),
                        " and has ", layer.isolated.overflows,
                        " NaN or infinite elements; the reference reaches ",
                        layer.isolated.largest_wanted, ".");
  }
  if (comparison.divergence->kind == Divergence::Kind::kDiverges) {
    return absl::StrCat("First divergence: ", where, ". Relative L2 is ",
                        FormatNumber(layer.isolated.rel_l2), " on the reference's own inputs.");
  }
  return absl::StrCat("No layer is wrong by itself. Small errors add up, and pass the bound at ",
                      where, " (relative L2 ", FormatNumber(layer.accumulated.rel_l2), ").");
}

std::string ArbitrationFinding(const Arbitration& arbitration) {
  if (arbitration.supports.empty()) {
    return absl::StrCat("ONNX's reference evaluator cannot run the nodes that give '",
                        arbitration.tensor, "': ", arbitration.failure);
  }
  return absl::StrCat("On '", arbitration.tensor, "', ONNX's reference evaluator supports ",
                      arbitration.supports, ": its relative L2 is ",
                      FormatNumber(arbitration.our_rel_l2), " to onnxcl and ",
                      FormatNumber(arbitration.onnxruntime_rel_l2), " to onnxruntime.");
}

// What a reader should conclude, as sentences.
std::vector<std::string> Findings(const Comparison& comparison) {
  std::vector<std::string> findings;
  for (const OutputComparison& output : comparison.outputs) {
    if (!output.mismatch) continue;
    findings.push_back(absl::StrCat("Output '", output.name, "': ", *output.mismatch, "."));
    if (output.one_ulp_rel_l2 * 10 < output.difference.rel_l2) continue;
    findings.push_back(absl::StrCat(
        "The model amplifies rounding: a one-ulp change of input moves onnxruntime's own '",
        output.name, "' by ", FormatNumber(output.one_ulp_rel_l2), "."));
  }
  if (comparison.divergence) {
    findings.push_back(DivergenceFinding(comparison));
  } else if (!comparison.layers.empty()) {
    findings.push_back(absl::StrCat("All ", comparison.layers.size(), " layers agree."));
  }
  if (comparison.arbitration) findings.push_back(ArbitrationFinding(*comparison.arbitration));
  std::string pins;
  for (const std::string& name : OverflowingNodes(comparison)) {
    absl::StrAppend(&pins, " --fp32-node ", ShellQuoted(name));
  }
  if (!pins.empty()) findings.push_back("To keep the overflowing nodes in float32, add:" + pins);
  return findings;
}

Json DifferenceJson(const Difference& difference, std::optional<double> step) {
  return Json::object({{"rel_l2", difference.rel_l2},
                       {"max_abs_error", difference.max_abs},
                       {"cosine", difference.cosine},
                       {"steps", InSteps(difference, step)},
                       {"nan", difference.nans},
                       {"inf", difference.infinities},
                       {"reference_nan", difference.wanted_nans},
                       {"reference_inf", difference.wanted_infinities}});
}

Json OutputJson(const OutputComparison& output) {
  Json json = Json::object({{"name", output.name}, {"passed", !output.mismatch}});
  json.update(DifferenceJson(output.difference, output.step));
  json.update(Json::object({{"top_1_agreement", output.top_1_agreement},
                            {"top_k_agreement", output.top_k_agreement},
                            {"one_ulp_rel_l2", output.one_ulp_rel_l2},
                            {"bound", Describe(output.tolerance)},
                            {"message", output.mismatch.value_or("")}}));
  return json;
}

Json LayerJson(const LayerComparison& layer) {
  return Json::object({{"name", layer.name},
                       {"nodes", NodesJson(layer.nodes)},
                       {"type", Name(layer.stored_type)},
                       {"accumulated", DifferenceJson(layer.accumulated, layer.step)},
                       {"isolated", DifferenceJson(layer.isolated, layer.step)},
                       {"largest_value", layer.isolated.largest_wanted},
                       {"diverges", layer.diverges},
                       {"overflows", layer.overflows},
                       {"time_ms", layer.time_ms}});
}

Json DivergenceJson(const Comparison& comparison) {
  constexpr const char* kKinds[] = {"diverges", "overflows", "accumulates"};
  if (!comparison.divergence) return {};
  const LayerComparison& layer = comparison.layers[comparison.divergence->layer];
  return Json::object({{"kind", kKinds[static_cast<int>(comparison.divergence->kind)]},
                       {"layer", comparison.divergence->layer},
                       {"tensor", layer.name},
                       {"nodes", NodesJson(layer.nodes)}});
}

Json ArbitrationJson(const std::optional<Arbitration>& arbitration) {
  if (!arbitration) return {};
  if (arbitration->supports.empty()) {
    return Json::object(
        {{"tensor", arbitration->tensor}, {"supports", {}}, {"failure", arbitration->failure}});
  }
  return Json::object({{"tensor", arbitration->tensor},
                       {"supports", arbitration->supports},
                       {"onnxcl_rel_l2", arbitration->our_rel_l2},
                       {"onnxruntime_rel_l2", arbitration->onnxruntime_rel_l2}});
}

void PrintOutputs(const Comparison& comparison) {
  Table table = {{"output", "rel L2", "max error", "cosine", absl::StrCat("top-", comparison.top_k),
                  "NaN/Inf", "steps", "one ulp", "bound", ""}};
  for (const OutputComparison& output : comparison.outputs) {
    const Difference& difference = output.difference;
    const std::optional<double> steps = InSteps(difference, output.step);
    const std::optional<double> agreement = output.top_k_agreement;
    table.push_back({output.name, FormatNumber(difference.rel_l2), FormatNumber(difference.max_abs),
                     absl::StrFormat("%.6f", difference.cosine),
                     agreement ? absl::StrFormat("%.0f%%", 100 * *agreement) : "-",
                     absl::StrCat(difference.nans, "/", difference.infinities),
                     steps ? FormatNumber(*steps) : "-", FormatNumber(output.one_ulp_rel_l2),
                     Describe(output.tolerance), output.mismatch ? "FAIL" : "ok"});
  }
  PrintTable(table);
}

void PrintLayers(const std::vector<LayerComparison>& layers) {
  Table table = {{"layer", "isolated", "accumulated", "largest", "type", "", "nodes"}};
  for (const LayerComparison& layer : layers) {
    const char* mark = layer.diverges ? "DIVERGES" : "";
    table.push_back({absl::StrCat(table.size() - 1), FormatNumber(layer.isolated.rel_l2),
                     FormatNumber(layer.accumulated.rel_l2),
                     FormatNumber(layer.isolated.largest_wanted), Name(layer.stored_type),
                     layer.overflows ? "OVERFLOWS" : mark, FormatNodes(layer.nodes)});
  }
  PrintTable(table);
  Print("");
}

}  // namespace

Json ToJson(const Comparison& comparison) {
  Json outputs = Json::array();
  for (const OutputComparison& output : comparison.outputs) outputs.push_back(OutputJson(output));
  Json layers = Json::array();
  for (const LayerComparison& layer : comparison.layers) layers.push_back(LayerJson(layer));
  return Json::object({{"passed", comparison.passed()},
                       {"model", comparison.model},
                       {"device", comparison.device},
                       {"precision", comparison.precision},
                       {"reference", comparison.reference},
                       {"input_sets", comparison.input_sets},
                       {"first_failing_set", comparison.first_failing_set},
                       {"top_k", comparison.top_k},
                       {"outputs", outputs},
                       {"findings", Findings(comparison)},
                       {"first_divergence", DivergenceJson(comparison)},
                       {"overflowing_nodes", OverflowingNodes(comparison)},
                       {"arbitration", ArbitrationJson(comparison.arbitration)},
                       {"layer_bound", comparison.layer_bound},
                       {"layers", layers}});
}

void PrintComparison(const Comparison& comparison, bool with_layers) {
  Print("device: ", comparison.device, ", ", comparison.precision);
  Print("reference: ", comparison.reference, "; input sets: ", comparison.input_sets);
  if (with_layers && !comparison.layers.empty()) PrintLayers(comparison.layers);
  PrintOutputs(comparison);
  for (const std::string& finding : Findings(comparison)) Print(finding);
  Print(comparison.passed() ? "PASSED" : "FAILED");
}

}  // namespace onnxcl::cli
