#pragma once

// Only declarations, as <nlohmann/json.hpp> is slow to compile. Sources that use a value include
// it.
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

// An empty optional is null.
template <typename T>
struct nlohmann::adl_serializer<std::optional<T>> {
  // NOLINTNEXTLINE(readability-identifier-naming)
  static void to_json(auto& json, const std::optional<T>& value) {
    if (value) json = *value;
  }
  // NOLINTNEXTLINE(readability-identifier-naming)
  static void from_json(const auto& json, std::optional<T>& value) {
    if (!json.is_null()) value = json.template get<T>();
  }
};

namespace onnxcl::cli {

using Json = nlohmann::ordered_json;

// Throws Error on text that is not JSON or is nested very deeply.
Json ParseJson(const std::string& text);
// JSON has no NaN or infinity: NaN becomes null, and infinity the largest double.
std::string FormatJson(const Json& value);

}  // namespace onnxcl::cli
