#include "frontend/host_ops/text.h"

#include <re2/re2.h>
#include <utf8proc.h>

#include <memory>

#include "runtime/base/error.h"

namespace onnxcl::frontend {
namespace {

template <typename Mapping>
std::string MapCharacters(const std::string& text, Mapping mapping) {
  std::string result;
  const auto* next = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  for (const auto* end = next + text.size(); next < end;) {
    utf8proc_int32_t character = 0;
    const utf8proc_ssize_t length = utf8proc_iterate(next, end - next, &character);
    if (length < 0) Fail(ErrorKind::kInvalidInput, "a string is not valid UTF-8");
    next += length;
    utf8proc_uint8_t bytes[4];
    result.append(bytes, bytes + utf8proc_encode_char(mapping(character), bytes));
  }
  return result;
}

}  // namespace

std::string ToLowerCase(const std::string& text) { return MapCharacters(text, utf8proc_tolower); }

std::string ToUpperCase(const std::string& text) {
  // Unicode gives this letter no single capital, but utf8proc does.
  constexpr utf8proc_int32_t kSharpS = 0xdf;
  return MapCharacters(text, [](utf8proc_int32_t character) {
    return character == kSharpS ? character : utf8proc_toupper(character);
  });
}

std::function<bool(const std::string&)> CompilePattern(const std::string& pattern) {
  const auto expression = std::make_shared<const RE2>(pattern, RE2::Quiet);
  ONNXCL_SUPPORTED(expression->ok(), "the pattern '", pattern,
                   "' is not supported: ", expression->error());
  return [expression](const std::string& text) { return RE2::FullMatch(text, *expression); };
}

}  // namespace onnxcl::frontend
