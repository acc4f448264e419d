#include "tools/onnx_run/json.h"

#include <algorithm>
#include <cfloat>
#include <nlohmann/json.hpp>

#include "runtime/base/error.h"

namespace onnxcl::cli {
namespace {

// Copying a value recurses, so its depth must be bounded.
bool RefuseDeepNesting(int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
  constexpr int kDeepest = 64;
  if (depth > kDeepest) Fail(ErrorKind::kInvalidInput, "the JSON is nested too deeply");
  return true;
}

void ClampInfinities(Json& json) {
  if (json.is_number_float()) json = std::clamp(json.get<double>(), -DBL_MAX, DBL_MAX);
  if (!json.is_structured()) return;
  for (Json& item : json) ClampInfinities(item);
}

}  // namespace

Json ParseJson(const std::string& text) {
  try {
    return Json::parse(text, RefuseDeepNesting);
  } catch (const Json::exception& error) {
    Fail(ErrorKind::kInvalidInput, "not valid JSON: ", error.what());
  }
}

std::string FormatJson(const Json& value) {
  Json json = value;
  ClampInfinities(json);
  // Names come from models, and need not be valid UTF-8.
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace onnxcl::cli
