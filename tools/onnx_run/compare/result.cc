#include "tools/onnx_run/compare/result.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/base/precision.h"
#include "tools/onnx_run/compare/verdict.h"
#include "tools/onnx_run/launches.h"

namespace onnxcl::cli {
namespace {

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
                       {"title", FormatLayer(layer.nodes)},
                       {"nodes", NodesJson(layer.nodes)},
                       {"kernels", layer.kernels},
                       {"type", Name(layer.stored_type)},
                       {"accumulated", DifferenceJson(layer.accumulated, layer.step)},
                       {"isolated", DifferenceJson(layer.isolated, layer.step)},
                       {"largest_value", layer.isolated.largest_wanted},
                       {"diverges", layer.diverges},
                       {"overflows", layer.overflows},
                       {"time_ms", layer.time_ms}});
}

Json PlaceJson(const Comparison& comparison, size_t index) {
  const LayerComparison& layer = comparison.layers[index];
  return Json::object(
      {{"layer", index}, {"tensor", layer.name}, {"nodes", NodesJson(layer.nodes)}});
}

Json DivergenceJson(const Comparison& comparison) {
  std::optional<size_t> first = comparison.FirstLayer(&LayerComparison::diverges);
  if (!first && !comparison.passed()) first = comparison.FirstLayer(&LayerComparison::drifts);
  if (!first) return {};
  const LayerComparison& layer = comparison.layers[*first];
  const char* kind = layer.diverges ? "diverges" : "accumulates";
  Json json = Json::object({{"kind", layer.overflows ? "overflows" : kind}});
  json.update(PlaceJson(comparison, *first));
  return json;
}

Json VerdictJson(const Comparison& comparison) {
  const Diagnosis& diagnosis = comparison.diagnosis;
  const Verdict verdict = VerdictOf(comparison);
  Json json = Json::object({{"cause", Name(diagnosis.cause)},
                            {"headline", verdict.headline},
                            {"reason", verdict.reason},
                            {"next_step", verdict.next_step},
                            {"layer", {}},
                            {"branch", {}}});
  if (diagnosis.layer) json.update(PlaceJson(comparison, *diagnosis.layer));
  if (const std::optional<Branch>& branch = diagnosis.branch) {
    json["branch"] = Json::object({{"name", branch->node.name},
                                   {"op", branch->node.op_type},
                                   {"tensor", branch->tensor},
                                   {"elements", branch->elements}});
  }
  return json;
}

Json SuspectsJson(const Comparison& comparison) {
  Json suspects = Json::array();
  for (const Suspect& suspect : comparison.suspects) {
    suspects.push_back(PlaceJson(comparison, suspect.layer));
    suspects.back()["effect"] = suspect.effect;
  }
  return suspects;
}

Json SubstitutionJson(const std::optional<Substitution>& substitution) {
  if (!substitution) return {};
  return Json::object({{"none", substitution->none},
                       {"first_suspect", substitution->first_suspect},
                       {"all_suspects", substitution->all_suspects},
                       {"confirms", substitution->confirms}});
}

Json FixJson(const std::optional<PrecisionFix>& fix) {
  if (!fix) return {};
  return Json::object({{"succeeded", fix->succeeded},
                       {"file", fix->file},
                       {"fp32_nodes", fix->nodes},
                       {"narrow_share_of_multiply_adds", fix->narrow_share_of_multiply_adds},
                       {"narrow_ms", fix->narrow_ms},
                       {"fixed_ms", fix->fixed_ms},
                       {"fp32_ms", fix->fp32_ms},
                       {"trials", fix->trials},
                       {"programs_built", fix->programs_built},
                       {"ran_out_of_time", fix->ran_out_of_time}});
}

Json EditsJson(const ReferenceEdits& edits) {
  return Json::object({{"shortcuts", edits.shortcuts},
                       {"shortcut_rel_l2", edits.shortcut_rel_l2},
                       {"fixed_draws", edits.fixed_draws},
                       {"free_draws", edits.free_draws}});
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

}  // namespace

std::optional<size_t> Comparison::FirstLayer(bool LayerComparison::*flag) const {
  const auto found = std::ranges::find(layers, true, flag);
  if (found == layers.end()) return std::nullopt;
  return found - layers.begin();
}

std::optional<double> InSteps(const Difference& difference, std::optional<double> step) {
  if (!step || *step == 0) return std::nullopt;
  return difference.max_abs / *step;
}

Json ToJson(const Comparison& comparison) {
  Json outputs = Json::array();
  for (const OutputComparison& output : comparison.outputs) outputs.push_back(OutputJson(output));
  Json layers = Json::array();
  for (const LayerComparison& layer : comparison.layers) layers.push_back(LayerJson(layer));
  return Json::object({{"passed", comparison.passed()},
                       {"verdict", VerdictJson(comparison)},
                       {"model", comparison.model},
                       {"device", comparison.device},
                       {"precision", Name(comparison.precision)},
                       {"reference", comparison.reference},
                       {"reference_edits", EditsJson(comparison.edits)},
                       {"input_sets", comparison.input_sets},
                       {"first_failing_set", comparison.first_failing_set},
                       {"top_k", comparison.top_k},
                       {"outputs", outputs},
                       {"findings", Findings(comparison)},
                       {"suspects", SuspectsJson(comparison)},
                       {"substitution", SubstitutionJson(comparison.substitution)},
                       {"fix", FixJson(comparison.fix)},
                       {"judged_by_layers", comparison.judged_by_layers},
                       {"first_divergence", DivergenceJson(comparison)},
                       {"overflowing_nodes", OverflowingNodes(comparison)},
                       {"arbitration", ArbitrationJson(comparison.arbitration)},
                       {"layer_bound", comparison.layer_bound},
                       {"layers", layers}});
}

}  // namespace onnxcl::cli
