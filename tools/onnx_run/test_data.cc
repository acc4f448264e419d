#include "tools/onnx_run/test_data.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "frontend/onnx_data.h"
#include "tools/onnx_run/console.h"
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

// Without case, punctuation or a plural.
std::string Stem(std::string key) {
  std::erase_if(key, [](char character) { return !absl::ascii_isalnum(character); });
  if (key.ends_with('s')) key.pop_back();
  return absl::AsciiStrToLower(key);
}

// A misspelt key would leave a test with other bounds than were meant. Any other may be a remark.
void ReportUnknownKeys(const Json& object, Span<std::string> known, const std::string& path) {
  if (!object.is_object()) return;
  for (const auto& [key, value] : object.items()) {
    if (std::ranges::count(known, key) > 0) continue;
    const std::string* meant = std::ranges::find(known, Stem(key), Stem);
    if (meant != known.end()) {
      Fail(ErrorKind::kInvalidInput, "unknown key '", key, "'; write '", *meant, "'");
    }
    Log(LogLevel::kWarning, absl::StrCat(path, ": ignored the unknown key '", key,
                                         "'; the keys are ", absl::StrJoin(known, ", ")));
  }
}

void CheckKeys(const Json& json, const std::string& path) {
  ReportUnknownKeys(json, {"rel_l2", "atol", "rtol", "flags", "outputs", "version"}, path);
  for (const Json& item :
       ReadMember<std::vector<Json>>(json, "outputs").value_or(std::vector<Json>())) {
    ReportUnknownKeys(item, {"rel_l2", "atol", "rtol"}, path);
  }
}

Json ToleranceJson(const Tolerance& tolerance) {
  Json json = Json::object();
  if (tolerance.rel_l2) json["rel_l2"] = tolerance.rel_l2;
  if (tolerance.atol) json["atol"] = tolerance.atol;
  if (tolerance.rtol) json["rtol"] = tolerance.rtol;
  return json;
}

FolderSettings ParseSettings(const Json& json) {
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
    return Concerning(path, [&] {
      const Json json = ParseJson(files::ReadFile(path));
      FolderSettings settings = ParseSettings(json);
      // ONNX's own data.json has many keys that do not concern a run.
      if (!path.ends_with("data.json")) CheckKeys(json, path);
      return settings;
    });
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
