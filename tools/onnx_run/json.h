#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace onnxcl::cli {

// A JSON value. It wraps nlohmann-json, which is too slow to compile in every command.
class Json {
 public:
  Json();
  Json(bool value);
  Json(int64_t value);
  Json(std::integral auto value) : Json(static_cast<int64_t>(value)) {}
  // JSON has no NaN or infinity: NaN becomes null, and infinity the largest double.
  Json(double value);
  Json(const std::string& value);
  Json(const char* value) : Json(std::string(value)) {}
  template <typename T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}
  template <typename T>
  Json(const std::vector<T>& values) : Json(Array()) {
    for (const T& value : values) Append(value);
  }
  Json(const Json& other);
  Json& operator=(const Json& other);
  ~Json();

  using Members = std::initializer_list<std::pair<const char*, Json>>;
  static Json Object(Members members = {});
  static Json Array();
  static Json Parse(const std::string& text);

  void Set(const std::string& key, const Json& value);
  // Adds the members of another object.
  void Merge(const Json& object);
  void Append(const Json& value);
  std::string Dump() const;

  // Null if this object has no such member.
  Json operator[](const std::string& key) const;
  bool IsNull() const;
  // These throw Error on a value of another type. Null gives nothing, or an empty result.
  std::optional<double> Number() const;
  std::string Text() const;
  std::vector<Json> Items() const;
  std::vector<std::string> Texts() const;

 private:
  struct Value;
  std::unique_ptr<Value> value_;
};

}  // namespace onnxcl::cli
