#include "tools/onnx_run/json.h"

#include <algorithm>
#include <cfloat>
#include <nlohmann/json.hpp>

#include "runtime/base/error.h"

namespace onnxcl::cli {
namespace {

using Library = nlohmann::ordered_json;

void Expect(bool holds, const char* wanted, const Library& value) {
  if (holds || value.is_null()) return;
  Fail(ErrorKind::kInvalidInput, "expected ", wanted, " but found a JSON ", value.type_name());
}

// Copying a value recurses, so its depth must be bounded.
bool RefuseDeepNesting(int depth, Library::parse_event_t /*event*/, Library& /*value*/) {
  constexpr int kDeepest = 64;
  if (depth > kDeepest) Fail(ErrorKind::kInvalidInput, "the JSON is nested too deeply");
  return true;
}

}  // namespace

struct Json::Value {
  Library json;
};

Json::Json() : value_(std::make_unique<Value>()) {}
Json::Json(bool value) : Json() { value_->json = value; }
Json::Json(int64_t value) : Json() { value_->json = value; }
Json::Json(double value) : Json() { value_->json = std::clamp(value, -DBL_MAX, DBL_MAX); }
Json::Json(const std::string& value) : Json() { value_->json = value; }
Json::Json(const Json& other) : value_(std::make_unique<Value>(*other.value_)) {}
Json::~Json() = default;

Json& Json::operator=(const Json& other) {
  if (this != &other) *value_ = *other.value_;
  return *this;
}

Json Json::Object(Members members) {
  Json object;
  object.value_->json = Library::object();
  for (const auto& [key, value] : members) object.Set(key, value);
  return object;
}

Json Json::Array() {
  Json array;
  array.value_->json = Library::array();
  return array;
}

Json Json::Parse(const std::string& text) {
  Json result;
  try {
    result.value_->json = Library::parse(text, RefuseDeepNesting);
  } catch (const Library::exception& error) {
    Fail(ErrorKind::kInvalidInput, "not valid JSON: ", error.what());
  }
  return result;
}

void Json::Set(const std::string& key, const Json& value) {
  value_->json[key] = value.value_->json;
}

void Json::Merge(const Json& object) { value_->json.update(object.value_->json); }

void Json::Append(const Json& value) { value_->json.push_back(value.value_->json); }

std::string Json::Dump() const {
  // Names come from models, and need not be valid UTF-8.
  return value_->json.dump(2, ' ', false, Library::error_handler_t::replace);
}

Json Json::operator[](const std::string& key) const {
  Expect(value_->json.is_object(), "an object", value_->json);
  Json member;
  if (value_->json.contains(key)) member.value_->json = value_->json.at(key);
  return member;
}

bool Json::IsNull() const { return value_->json.is_null(); }

std::optional<double> Json::Number() const {
  Expect(value_->json.is_number(), "a number", value_->json);
  return IsNull() ? std::nullopt : std::optional(value_->json.get<double>());
}

std::string Json::Text() const {
  Expect(value_->json.is_string(), "a string", value_->json);
  return IsNull() ? "" : value_->json.get<std::string>();
}

std::vector<Json> Json::Items() const {
  Expect(value_->json.is_array(), "an array", value_->json);
  std::vector<Json> items;
  for (const Library& item : value_->json) items.emplace_back().value_->json = item;
  return items;
}

std::vector<std::string> Json::Texts() const {
  std::vector<std::string> texts;
  for (const Json& item : Items()) texts.push_back(item.Text());
  return texts;
}

}  // namespace onnxcl::cli
