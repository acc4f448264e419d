#include "tools/onnx_run/test_data.h"

#include "frontend/onnx_data.h"
#include "tools/onnx_run/json.h"
#include "tools/onnx_run/session.h"

namespace onnxcl::cli {
namespace {

std::string NumberedFile(const std::string& set, const char* stem, size_t index,
                         const char* suffix = ".pb") {
  return files::Join(set, absl::StrCat(stem, "_", index, suffix));
}

std::optional<double> ReadBound(const Json& settings, const char* key) {
  const std::optional<double> bound = Concerning(key, [&] { return settings[key].Number(); });
  if (bound && *bound < 0) Fail(ErrorKind::kInvalidInput, key, " is negative");
  return bound;
}

FolderSettings ParseSettings(const std::string& text) {
  const Json json = Json::Parse(text);
  const Tolerance tolerance = {ReadBound(json, "rel_l2"), ReadBound(json, "atol"),
                               ReadBound(json, "rtol")};
  FolderSettings settings = {.flags = json["flags"].Texts()};
  if (!tolerance.empty()) settings.tolerance = tolerance;
  return settings;
}

}  // namespace

std::vector<std::string> DataSets(const std::string& folder) {
  std::vector<std::string> sets = files::ListFolder(folder);
  std::erase_if(sets, [](const std::string& path) {
    return !files::BaseName(path).starts_with("test_data_set") || !files::IsFolder(path);
  });
  return sets;
}

std::optional<std::string> FindInputFile(const std::string& set, size_t index) {
  for (const char* suffix : {".pb", ".npy"}) {
    std::string path = NumberedFile(set, "input", index, suffix);
    if (files::Exists(path)) return path;
  }
  return std::nullopt;
}

Datum ParseProto(const std::string& bytes, const ValueInfo& info) {
  return frontend::ParseDatum({reinterpret_cast<const std::byte*>(bytes.data()), bytes.size()},
                              info);
}

Datum ReadProto(const std::string& path, const ValueInfo& info) {
  return Concerning(path, [&] { return ParseProto(files::ReadFile(path), info); });
}

std::vector<Datum> ReadDataSet(const std::string& set, const char* stem,
                               const std::vector<ValueInfo>& infos) {
  std::vector<Datum> values;
  for (size_t i = 0; i < infos.size(); ++i) {
    values.push_back(ReadProto(NumberedFile(set, stem, i), infos[i]));
  }
  const std::string surplus = NumberedFile(set, stem, infos.size());
  if (files::Exists(surplus)) {
    Fail(ErrorKind::kInvalidInput, surplus, ": the model has only ", infos.size(), " ", stem, "s");
  }
  return values;
}

void AddDataSet(const std::string& set, const char* stem, const std::vector<ValueInfo>& infos,
                const std::vector<Datum>& values, files::OutputFiles& output) {
  for (size_t i = 0; i < infos.size(); ++i) {
    output.Add(NumberedFile(set, stem, i), frontend::SerializeDatum(values[i], infos[i]));
  }
}

FolderSettings ReadFolderSettings(const std::string& folder) {
  for (const char* name : {"tolerance.json", "data.json"}) {
    const std::string path = files::Join(folder, name);
    if (!files::Exists(path)) continue;
    return Concerning(path, [&] { return ParseSettings(files::ReadFile(path)); });
  }
  return {};
}

}  // namespace onnxcl::cli
