#include "tools/onnx_run/compare/save.h"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "runtime/base/precision.h"
#include "tools/onnx_run/console.h"
#include "tools/onnx_run/saved_layers.h"
#include "tools/onnx_run/test_data.h"

namespace onnxcl::cli {
namespace {

// Another device may be this many times as far from the reference as this one is.
constexpr double kRoomForOtherDevices = 4;
// Of a quantized layer's elements, this share or this many may land a step away.
constexpr double kFlippedShare = 0.02;
constexpr double kFlippedElements = 4;

FolderSettings SettingsToSave(const Comparison& comparison, const ModelOptions& options) {
  FolderSettings settings = {.flags = {"--precision", Name(options.precision)}};
  if (options.precision == Precision::kFp32) settings.flags.clear();
  if (options.products_fit_half) settings.flags.emplace_back("--products-fit-half");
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
  written.Add(files::Join(folder, "model.onnx"), reference.OurModel());
  for (const std::string& location : reference.OurExternalFiles()) {
    const std::filesystem::path relative = std::filesystem::path(location).lexically_normal();
    if (relative.empty() || relative.is_absolute() || *relative.begin() == "..") {
      Fail(ErrorKind::kInvalidModel, "the weights '", location, "' lie outside the model's folder");
    }
    written.Add(folder / relative,
                files::ReadFile(std::filesystem::path(model).parent_path() / relative));
  }
}

// A layer whose sources are not all stored whole inherits their error on the other device.
double BoundOfLayer(const Comparison& comparison, const LayerComparison& layer, bool is_isolated,
                    double worst_accumulated) {
  double bound = comparison.layer_bound;
  if (layer.step && layer.isolated.wanted_l2 > 0) {
    const auto elements = static_cast<double>(layer.isolated.elements);
    const double flipped = std::max(kFlippedElements, kFlippedShare * elements);
    bound = std::max(bound, *layer.step * std::sqrt(flipped) / layer.isolated.wanted_l2);
  }
  // A failure here must not become the yardstick.
  double here = comparison.passed() || !layer.diverges ? layer.isolated.rel_l2 : 0;
  if (!is_isolated && comparison.passed()) {
    // Where a step first lands the other way differs from device to device.
    here = std::max(here, layer.step ? worst_accumulated / 2 : layer.accumulated.rel_l2);
  }
  return std::max(bound, kRoomForOtherDevices * here);
}

void AddLayers(const std::string& data_set, const Comparison& comparison,
               const Reference& reference, double budget_mib, files::OutputFiles& written) {
  std::vector<int64_t> sizes;
  double worst_accumulated = 0;
  for (const LayerComparison& layer : comparison.layers) {
    sizes.push_back(reference.Layer(layer.name).byte_size());
    if (layer.step) worst_accumulated = std::max(worst_accumulated, layer.accumulated.rel_l2);
  }
  const std::vector<bool> is_whole = ChooseWholeLayers(sizes, budget_mib * (1 << 20));
  std::vector<SavedLayer> saved;
  for (const LayerComparison& layer : comparison.layers) {
    const bool is_isolated =
        std::ranges::all_of(layer.sources, [&](size_t source) { return is_whole[source]; });
    SavedLayer entry = {.name = layer.name,
                        .is_whole = is_whole[saved.size()],
                        .rel_l2 = BoundOfLayer(comparison, layer, is_isolated, worst_accumulated)};
    for (const NodeName& node : layer.nodes) entry.nodes.push_back(node.name);
    saved.push_back(std::move(entry));
  }
  AddSavedLayers(
      data_set, saved, [&](const std::string& name) { return reference.Layer(name); }, written);
  const auto whole = std::ranges::count(is_whole, true);
  Note("storing ", whole, " layers whole and ", std::ssize(saved) - whole, " as checksums");
}

}  // namespace

void SaveReference(const Session& session, const std::vector<Inputs>& sets, Reference& reference,
                   const Comparison& comparison, const Arguments& arguments) {
  const std::string& folder = arguments.save;
  if (files::IsFolder(folder) && DataSets(folder).size() > sets.size()) {
    Fail(ErrorKind::kInvalidInput, "--save ", folder,
         ": it holds other data sets, which would be tested too; choose a new folder");
  }
  files::OutputFiles written;
  AddModelFiles(session.path(), folder, reference, written);
  std::vector<std::pair<std::string, size_t>> layer_counts;
  for (size_t set = 0; set < sets.size(); ++set) {
    const std::string path = files::Join(folder, absl::StrCat("test_data_set_", set));
    AddDataSet(path, "input", session.info().inputs, sets[set].values, written);
    AddDataSet(path, "output", session.info().outputs, reference.Outputs(set), written);
    const bool has_layers = arguments.layers && set == comparison.layer_set;
    if (has_layers) AddLayers(path, comparison, reference, arguments.layer_budget_mib, written);
    layer_counts.emplace_back(path, has_layers ? comparison.layers.size() : 0);
  }
  AddFolderSettings(folder, SettingsToSave(comparison, session.options()), written);
  written.Commit();
  for (const auto& [path, count] : layer_counts) RemoveStaleLayers(path, count);
  Note("saved the reference; check it with: onnx-run test ", folder,
       arguments.layers ? " --layers" : "");
}

}  // namespace onnxcl::cli
