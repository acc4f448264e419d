// libstdc++ matches by recursing through a pattern's states, and a count such as {30000} makes more
// of them than a thread's stack can take.
#define _GLIBCXX_REGEX_STATE_LIMIT 4096

#include "frontend/host_ops/text.h"

#include <algorithm>
#include <cwchar>
#include <locale>
#include <regex>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "runtime/base/error.h"

namespace onnxcl::frontend {
namespace {

using Codec = std::codecvt<wchar_t, char, std::mbstate_t>;

const std::locale& Utf8Locale() {
  try {
    static const auto* const locale = new std::locale("C.UTF-8");
    return *locale;
  } catch (const std::runtime_error&) {
    Fail(ErrorKind::kUnsupported, "text that is not ASCII needs the C.UTF-8 locale");
  }
}

bool IsAscii(const std::string& text) { return std::ranges::all_of(text, absl::ascii_isascii); }

std::wstring Decode(const std::string& text) {
  if (IsAscii(text)) return {text.begin(), text.end()};
  std::wstring wide(text.size(), L'\0');
  std::mbstate_t state = {};
  const char* read = nullptr;
  wchar_t* written = nullptr;
  const auto result = std::use_facet<Codec>(Utf8Locale())
                          .in(state, text.data(), text.data() + text.size(), read, wide.data(),
                              wide.data() + wide.size(), written);
  if (result != Codec::ok) Fail(ErrorKind::kInvalidInput, "a string is not valid UTF-8");
  return {wide.data(), written};
}

std::string Encode(const std::wstring& wide) {
  constexpr size_t kLongestCharacter = 6;
  std::string text(wide.size() * kLongestCharacter, '\0');
  std::mbstate_t state = {};
  const wchar_t* read = nullptr;
  char* written = nullptr;
  std::use_facet<Codec>(Utf8Locale())
      .out(state, wide.data(), wide.data() + wide.size(), read, text.data(),
           text.data() + text.size(), written);
  return {text.data(), written};
}

// ECMAScript would quietly read these escapes of RE2 as plain letters.
void RequireSharedEscapes(absl::string_view pattern) {
  for (size_t i = 0; i + 1 < pattern.size(); ++i) {
    if (pattern[i] != '\\') continue;
    const char letter = pattern[++i];
    ONNXCL_SUPPORTED(!absl::ascii_isalnum(letter) || absl::StrContains("bBdDfnrsStvwWx", letter),
                     "the escape ", pattern.substr(i - 1, 2), " is not supported in a pattern");
  }
}

}  // namespace

std::string ToLowerCase(const std::string& text) {
  if (IsAscii(text)) return absl::AsciiStrToLower(text);
  std::wstring wide = Decode(text);
  for (wchar_t& character : wide) character = std::tolower(character, Utf8Locale());
  return Encode(wide);
}

std::string ToUpperCase(const std::string& text) {
  if (IsAscii(text)) return absl::AsciiStrToUpper(text);
  std::wstring wide = Decode(text);
  for (wchar_t& character : wide) character = std::toupper(character, Utf8Locale());
  return Encode(wide);
}

std::function<bool(const std::string&)> CompilePattern(const std::string& pattern) {
  // The standard library's parser recurses on the pattern.
  constexpr size_t kLongestPattern = 2048;
  ONNXCL_SUPPORTED(pattern.size() <= kLongestPattern, "the pattern is longer than ",
                   kLongestPattern, " bytes");
  absl::string_view rest = pattern;
  auto flags = std::regex::ECMAScript | std::regex::nosubs;
  if (absl::ConsumePrefix(&rest, "(?i)")) flags |= std::regex::icase;
#ifdef __GLIBCXX__
  // Otherwise matching recurses on each character of the text.
  flags |= std::regex_constants::__polynomial;
#endif
  RequireSharedEscapes(rest);
  try {
    std::wregex expression;
    if (!IsAscii(pattern)) expression.imbue(Utf8Locale());
    expression.assign(Decode(std::string(rest)), flags);
    return [expression](const std::string& text) {
      return std::regex_match(Decode(text), expression);
    };
  } catch (const std::regex_error& error) {
    Fail(ErrorKind::kUnsupported, "the pattern '", pattern, "' is not supported: ", error.what());
  }
}

}  // namespace onnxcl::frontend
