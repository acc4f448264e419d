#include "runtime/bindings/onnxruntime/settings.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

namespace onnxcl::provider {

Settings::Settings(const OrtSessionOptions& session, const std::string& device) {
  OrtKeyValuePairs* all = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(&session, &all));
  const std::string prefix = "ep." + absl::AsciiStrToLower(kProviderName) + ".";
  for (const auto& [full_key, value] : Ort::KeyValuePairs(all).GetKeyValuePairs()) {
    if (!absl::StartsWithIgnoreCase(full_key, prefix)) continue;
    const std::string key = full_key.substr(prefix.size());
    const std::vector<std::string> items = absl::StrSplit(value, ';', absl::SkipEmpty());
    if (key == "fp32_node") {
      fp32_nodes_.insert(items.begin(), items.end());
    } else if (key == "force_variant" || key == "disable_pass") {
      for (const std::string& item : items) entries_.emplace(key, item);
    } else if (key != "device_id") {
      // onnxruntime has used that one to choose among our devices.
      entries_.emplace(key, value);
    }
  }
  if (!entries_.contains("device")) entries_.emplace("device", device);
  For({});
}

Options Settings::For(const std::set<std::string>& node_names) const {
  Options options;
  for (const auto& [key, value] : entries_) options.Set(key, value);
  for (const std::string& name : fp32_nodes_) {
    if (node_names.contains(name)) options.Set("fp32_node", name);
  }
  return options;
}

std::string Settings::DeviceKey() const {
  constexpr std::string_view kDeviceKeys[] = {"device",          "fallback", "cache_dir",
                                              "max_cache_bytes", "slice_ms", "priority",
                                              "recorded_queues"};
  std::string text;
  for (const auto& [key, value] : entries_) {
    if (std::ranges::count(kDeviceKeys, key) > 0) text += key + "=" + value + "\n";
  }
  return text;
}

}  // namespace onnxcl::provider
