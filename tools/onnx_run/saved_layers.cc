#include "tools/onnx_run/saved_layers.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>

#include "absl/strings/str_join.h"
#include "frontend/onnx_data.h"
#include "tools/onnx_run/console.h"
#include "tools/onnx_run/test_data.h"

namespace onnxcl::cli {
namespace {

constexpr int kVersion = 1;
constexpr int kSumBits = 8;
constexpr int64_t kSums = 1 << kSumBits;
constexpr int64_t kChecksumBytes = (kSums + 1) * sizeof(double);

std::string IndexFile(const std::string& data_set) {
  return files::Join(data_set, "layers/index.json");
}

std::string LayerFile(const std::string& data_set, size_t number) {
  return files::Join(data_set, absl::StrCat("layers/layer_", number, ".pb"));
}

// Each element goes into one of the sums, with a sign, both by a hash of its position. The L2 of
// the sums then estimates that of the tensor, and likewise for a difference, wherever it lies. The
// last entry counts the elements that are not finite.
Tensor Checksums(const Tensor& tensor) {
  std::vector<double> sums(kSums + 1);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    uint64_t hash = static_cast<uint64_t>(i + 1) * 0x9E3779B97F4A7C15U;
    hash = (hash ^ (hash >> 32)) * 0x9E3779B97F4A7C15U;
    const double value = tensor.GetDouble(i);
    if (std::isfinite(value)) {
      sums[hash >> (64 - kSumBits)] += ((hash >> (63 - kSumBits)) & 1) != 0 ? value : -value;
    } else {
      ++sums.back();
    }
  }
  return Tensor::FromDoubles(DType::kFloat64, {kSums + 1}, sums);
}

double ChecksumError(const Tensor& ours, const Tensor& wanted) {
  const Tensor sums = Checksums(ours);
  if (wanted.size() != sums.size() || wanted.GetDouble(kSums) != sums.GetDouble(kSums)) {
    return INFINITY;
  }
  const auto without_count = [](const Tensor& x) { return x.Reinterpreted(x.dtype(), {kSums}); };
  return Measure(without_count(sums), without_count(wanted)).rel_l2;
}

struct IndexEntry {
  SavedLayer layer;
  size_t number;
  Extents shape;
};

std::map<std::string, IndexEntry> ParseIndex(const std::string& text) {
  const Json json = ParseJson(text);
  try {
    if (json.at("version").get<double>() > kVersion) {
      Fail(ErrorKind::kUnsupported, "it was written by a newer onnx-run");
    }
    std::map<std::string, IndexEntry> entries;
    size_t number = 0;
    for (const Json& item : json.at("layers")) {
      IndexEntry entry = {
          {item.at("name").get<std::string>(), item.at("nodes").get<std::vector<std::string>>(),
           item.at("whole").get<bool>(), item.at("rel_l2").get<double>()},
          number++,
          item.at("shape").get<Extents>()};
      std::ranges::sort(entry.layer.nodes);
      entries[entry.layer.name] = entry;
    }
    return entries;
  } catch (const Json::exception& error) {
    Fail(ErrorKind::kInvalidInput, "it is not an index of layers: ", error.what());
  }
}

}  // namespace

std::vector<bool> ChooseWholeLayers(const std::vector<int64_t>& sizes, double budget_bytes) {
  // Every layer costs at least its checksums, so only what it needs beyond them is shared out.
  const auto surplus = [](int64_t size) {
    return static_cast<double>(std::max<int64_t>(size - kChecksumBytes, 0));
  };
  double total = 0;
  for (const int64_t size : sizes) {
    total += surplus(size);
    budget_bytes -= static_cast<double>(std::min(size, kChecksumBytes));
  }
  const double share =
      total > budget_bytes ? std::max(budget_bytes, 0.0) / std::max(total, 1.0) : 1;
  std::vector<bool> is_whole;
  double credit = 0;
  for (const int64_t size : sizes) {
    credit += share * surplus(size);
    is_whole.push_back(surplus(size) <= credit);
    if (is_whole.back()) credit -= surplus(size);
  }
  return is_whole;
}

void AddSavedLayers(const std::string& data_set, const std::vector<SavedLayer>& layers,
                    const std::function<Tensor(const std::string& name)>& value_of,
                    files::OutputFiles& output) {
  Json list = Json::array();
  for (const SavedLayer& layer : layers) {
    const Tensor value = value_of(layer.name);
    output.Add(LayerFile(data_set, list.size()),
               frontend::SerializeDatum(layer.is_whole ? value : Checksums(value), {layer.name}));
    list.push_back(Json::object({{"name", layer.name},
                                 {"nodes", layer.nodes},
                                 {"shape", value.extents()},
                                 {"whole", layer.is_whole},
                                 {"rel_l2", layer.rel_l2}}));
  }
  output.Add(IndexFile(data_set),
             FormatJson(Json::object({{"version", kVersion}, {"layers", list}})) + "\n");
}

void RemoveStaleLayers(const std::string& data_set, size_t count) {
  if (!HasSavedLayers(data_set)) return;
  if (count == 0) std::filesystem::remove(IndexFile(data_set));
  while (std::filesystem::remove(LayerFile(data_set, count))) ++count;
}

bool HasSavedLayers(const std::string& data_set) { return files::Exists(IndexFile(data_set)); }

LayerCheck CheckSavedLayers(const std::string& data_set, const std::vector<Datum>& inputs,
                            RunContext& context) {
  const std::string path = IndexFile(data_set);
  const auto entries = Concerning(path, [&] { return ParseIndex(files::ReadFile(path)); });
  LayerCheck check;
  std::set<int64_t> steps;
  std::vector<int64_t> bad_steps;
  RunReport report;
  RunOptions options = {.report = &report};
  options.observes = [&](const std::string& name) { return entries.contains(name); };
  options.observe = [&](const LayerOutput& output) -> std::optional<Tensor> {
    const auto& [layer, number, shape] = entries.at(output.name);
    Tensor wanted = ReadProto(LayerFile(data_set, number), {}).tensor;
    const bool fits = output.tensor.extents() == shape;
    double error = INFINITY;
    if (fits) {
      error = layer.is_whole ? Measure(output.tensor, wanted).rel_l2
                             : ChecksumError(output.tensor, wanted);
    }
    ++check.checked;
    steps.insert(output.step);
    // JSON has the largest double for an infinite bound.
    if (std::min(error, DBL_MAX) > layer.rel_l2) {
      check.bad.push_back({.name = output.name, .rel_l2 = error, .bound = layer.rel_l2});
      bad_steps.push_back(output.step);
    }
    if (!fits || !layer.is_whole) return std::nullopt;
    return wanted;
  };
  context.Run(inputs, options);
  if (check.checked == 0) {
    Fail(ErrorKind::kInvalidInput, path, ": this run holds none of its layers",
         report.launches == 0 ? "; they need an OpenCL device" : "");
  }
  for (size_t i = 0; i < check.bad.size(); ++i) {
    BadLayer& bad = check.bad[i];
    bad.work = WorkOfLayer(report.steps, steps, bad_steps[i], entries.at(bad.name).layer.nodes);
  }
  return check;
}

std::string Describe(const LayerCheck& check) {
  if (check.bad.empty()) return absl::StrCat("all ", check.checked, " layers agree");
  const BadLayer& first = check.bad.front();
  return absl::StrCat("first bad layer: ", FormatLayer(first.work.nodes), ", tensor '", first.name,
                      "', kernel ", absl::StrJoin(first.work.kernels, ", "), ": relative L2 ",
                      FormatNumber(first.rel_l2), " exceeds ", FormatNumber(first.bound),
                      " (bad: ", check.bad.size(), " of ", check.checked, " layers)");
}

Json ToJson(const LayerCheck& check) {
  Json bad = Json::array();
  for (const BadLayer& layer : check.bad) {
    bad.push_back(Json::object({{"tensor", layer.name},
                                {"nodes", NodesJson(layer.work.nodes)},
                                {"kernels", layer.work.kernels},
                                {"rel_l2", layer.rel_l2},
                                {"bound", layer.bound}}));
  }
  return Json::object({{"checked", check.checked}, {"bad", bad}});
}

}  // namespace onnxcl::cli
