#include "tools/onnx_run/test_data.h"

#include <nlohmann/json.hpp>

#include "frontend/onnx_data.h"
#include "tools/onnx_run/json.h"
#include "tools/onnx_run/session.h"

namespace onnxcl::cli {
namespace {

constexpr int kSettingsVersion = 1;

std::string NumberedFile(const std::string& set, const char* stem, size_t index,
                         const char* suffix = ".pb") {
  return files::Join(set, absl::StrCat(stem, "_", index, suffix));
}

// Nothing if the member is absent or null.
template <typename T>
std::optional<T> ReadMember(const Json& object, const char* key) {
  if (object.is_null()) return std::nullopt;
  if (!object.is_object()) {
    Fail(ErrorKind::kInvalidInput, "expected an object but found a JSON ", object.type_name());
  }
  try {
    return object.value(key, Json()).get<std::optional<T>>();
  } catch (const Json::type_error& error) {
    // The library's message starts with its own number in brackets.
    const std::string message = error.what();
    Fail(ErrorKind::kInvalidInput, key, ":", message.substr(message.find(']') + 1));
  }
}

std::optional<double> ReadBound(const Json& settings, const char* key) {
  const std::optional<double> bound = ReadMember<double>(settings, key);
  if (bound && *bound < 0) Fail(ErrorKind::kInvalidInput, key, " is negative");
  return bound;
}

Tolerance ParseTolerance(const Json& json) {
  return {ReadBound(json, "rel_l2"), ReadBound(json, "atol"), ReadBound(json, "rtol")};
}

Json ToleranceJson(const Tolerance& tolerance) {
  Json json = Json::object();
  if (tolerance.rel_l2) json["rel_l2"] = tolerance.rel_l2;
  if (tolerance.atol) json["atol"] = tolerance.atol;
  if (tolerance.rtol) json["rtol"] = tolerance.rtol;
  return json;
}

FolderSettings ParseSettings(const std::string& text) {
  const Json json = ParseJson(text);
  if (ReadMember<double>(json, "version").value_or(kSettingsVersion) > kSettingsVersion) {
    Fail(ErrorKind::kUnsupported, "it was written by a newer onnx-run");
  }
  FolderSettings settings = {.tolerance = ParseTolerance(json)};
  if (const auto flags = ReadMember<std::vector<std::string>>(json, "flags"))
    settings.flags = *flags;
  if (const auto outputs = ReadMember<std::vector<Json>>(json, "outputs")) {
    for (const Json& item : *outputs) settings.outputs.push_back(ParseTolerance(item));
  }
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

void AddFolderSettings(const std::string& folder, const FolderSettings& settings,
                       files::OutputFiles& output) {
  Json json = ToleranceJson(settings.tolerance);
  std::vector<Json> outputs;
  for (const Tolerance& tolerance : settings.outputs) outputs.push_back(ToleranceJson(tolerance));
  if (!outputs.empty()) json["outputs"] = outputs;
  if (!settings.flags.empty()) json["flags"] = settings.flags;
  json["version"] = kSettingsVersion;
  output.Add(files::Join(folder, "tolerance.json"), FormatJson(json) + "\n");
}

}  // namespace onnxcl::cli
