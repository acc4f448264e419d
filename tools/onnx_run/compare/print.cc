#include <algorithm>

#include "absl/strings/str_format.h"
#include "runtime/base/precision.h"
#include "tools/onnx_run/compare/result.h"
#include "tools/onnx_run/compare/verdict.h"
#include "tools/onnx_run/console.h"
#include "tools/onnx_run/launches.h"

namespace onnxcl::cli {
namespace {

constexpr size_t kListedOutputs = 6;
constexpr size_t kListedSuspects = 3;

// All in the model's order, or the worst of many.
std::vector<OutputComparison> OutputsToList(std::vector<OutputComparison> outputs, bool all) {
  if (all || outputs.size() <= kListedOutputs) return outputs;
  std::ranges::stable_sort(outputs, std::ranges::greater(), [](const OutputComparison& output) {
    return std::pair(output.mismatch.has_value(), output.difference.rel_l2);
  });
  outputs.resize(kListedOutputs);
  return outputs;
}

void PrintOutputs(const Comparison& comparison, bool all) {
  const std::vector<OutputComparison> listed = OutputsToList(comparison.outputs, all);
  Table table = {{"output", "rel L2", "max error", "cosine", absl::StrCat("top-", comparison.top_k),
                  "NaN/Inf", "steps", "one ulp", "bound", ""}};
  for (const OutputComparison& output : listed) {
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
  if (listed.size() == comparison.outputs.size()) return;
  Print("  and ", comparison.outputs.size() - listed.size(),
        " more outputs, which --layers and --json list");
}

void PrintSuspects(const Comparison& comparison) {
  if (comparison.suspects.size() < 2) return;
  Table table = {{"layer", "effect", "isolated", "accumulated", "suspect"}};
  for (const Suspect& suspect : Span<Suspect>(comparison.suspects).subspan(0, kListedSuspects)) {
    const LayerComparison& layer = comparison.layers[suspect.layer];
    table.push_back({absl::StrCat(suspect.layer),
                     suspect.effect ? FormatNumber(*suspect.effect) : "-",
                     FormatNumber(layer.isolated.rel_l2), FormatNumber(layer.accumulated.rel_l2),
                     FormatLayer(layer.nodes)});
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
}

}  // namespace

void PrintComparison(const Comparison& comparison, bool with_layers) {
  const Verdict verdict = VerdictOf(comparison);
  const char* outcome = comparison.passed() ? "PASSED" : "FAILED";
  Print(outcome, ": ", verdict.headline, ". ", verdict.reason);
  if (!verdict.next_step.empty()) Print("Next: ", verdict.next_step);
  Print("");
  Print("device: ", comparison.device, ", ", Name(comparison.precision));
  Print("reference: ", comparison.reference, "; input sets: ", comparison.input_sets);
  if (with_layers && !comparison.layers.empty()) PrintLayers(comparison.layers);
  PrintOutputs(comparison, with_layers);
  PrintSuspects(comparison);
  for (const std::string& finding : Findings(comparison)) Print(finding);
  // Scripts read the last line.
  Print(outcome);
}

}  // namespace onnxcl::cli
