#include "tools/tensor_files/text.h"

#include <algorithm>
#include <bit>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "runtime/base/error.h"

namespace onnxcl::files {
namespace {

constexpr char32_t kReplacement = 0xfffd;

bool IsSurrogate(char32_t character) { return character >= 0xd800 && character < 0xe000; }

// Decodes one character and steps past it.
char32_t ConsumeUtf8(std::string_view& text) {
  const auto lead = static_cast<uint8_t>(text.front());
  text.remove_prefix(1);
  const int length = std::countl_one(lead);
  if (length == 0) return lead;
  if (length == 1 || length > 4) return kReplacement;
  char32_t character = lead & (0x7f >> length);
  for (int i = 1; i < length; ++i) {
    if (text.empty() || (text.front() & 0xc0) != 0x80) return kReplacement;
    character = character << 6 | (text.front() & 0x3f);
    text.remove_prefix(1);
  }
  return character;
}

std::u32string FromUtf16(std::string_view bytes, bool big_endian) {
  std::u32string characters;
  for (size_t i = 0; i + 1 < bytes.size(); i += 2) {
    const char32_t first = static_cast<uint8_t>(bytes[i]);
    const char32_t second = static_cast<uint8_t>(bytes[i + 1]);
    const char32_t unit = big_endian ? first << 8 | second : second << 8 | first;
    if (IsSurrogate(unit) && !characters.empty() && IsSurrogate(characters.back())) {
      characters.back() = 0x10000 + ((characters.back() & 0x3ff) << 10 | (unit & 0x3ff));
    } else {
      characters += unit;
    }
  }
  return characters;
}

std::string DecodeText(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe")) return ToUtf8(FromUtf16(bytes.substr(2), false));
  if (bytes.starts_with("\xfe\xff")) return ToUtf8(FromUtf16(bytes.substr(2), true));
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
  if (bytes.find('\0') != std::string_view::npos || ToUtf8(FromUtf8(bytes)) != bytes) {
    Fail(ErrorKind::kInvalidInput, "the text is not UTF-8; save it as UTF-8");
  }
  return std::string(bytes);
}

}  // namespace

std::string ToUtf8(std::u32string_view characters) {
  constexpr uint8_t kLeadBits[] = {0x00, 0xc0, 0xe0, 0xf0};
  std::string text;
  for (char32_t character : characters) {
    if (character > 0x10ffff || IsSurrogate(character)) character = kReplacement;
    int trailing = 0;
    for (const char32_t threshold : {0x80, 0x800, 0x10000}) trailing += character >= threshold;
    text += static_cast<char>(kLeadBits[trailing] | character >> (6 * trailing));
    while (trailing-- > 0) text += static_cast<char>(0x80 | (character >> (6 * trailing) & 0x3f));
  }
  return text;
}

std::u32string FromUtf8(std::string_view text) {
  std::u32string characters;
  while (!text.empty()) characters += ConsumeUtf8(text);
  return characters;
}

std::string Printable(std::string_view text) {
  std::u32string characters = FromUtf8(text);
  for (char32_t& character : characters) {
    const bool control = character < 0x20 || (character >= 0x7f && character < 0xa0);
    // Line and paragraph separators, and marks that reorder the text around them.
    const bool rearranges = (character >= 0x2028 && character <= 0x202e) ||
                            (character >= 0x2066 && character <= 0x2069);
    if ((control || rearranges) && character != '\t') character = kReplacement;
  }
  return ToUtf8(characters);
}

bool IsText(std::string_view bytes) {
  const bool is_wide = bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
  const std::u32string characters =
      is_wide ? FromUtf16(bytes, bytes.front() == '\xfe') : FromUtf8(bytes);
  const auto is_among = [](std::u32string_view set) {
    return [set](char32_t character) { return set.find(character) != set.npos; };
  };
  const auto is_separator = is_among(U" \t\r\n,;");
  const bool is_printable = std::ranges::all_of(characters, [&](char32_t character) {
    return is_separator(character) || character == 0xfeff || (character > 0x20 && character < 0x7f);
  });
  // A few binary bytes may be printable by chance, but seldom as words or as a number.
  return is_printable && !characters.empty() &&
         (std::ranges::any_of(characters, is_separator) ||
          std::ranges::all_of(characters, is_among(U"0123456789+-.e")));
}

std::vector<std::string> ParseLabels(std::string_view bytes) {
  const std::string text = absl::StrReplaceAll(
      DecodeText(bytes), {{"\r\r\n", "\n"}, {"\r\n", "\n"}, {"\r", "\n"}, {"\x1a", ""}});
  std::vector<std::string> labels = absl::StrSplit(text, '\n');
  for (std::string& label : labels) absl::StripAsciiWhitespace(&label);
  while (!labels.empty() && labels.back().empty()) labels.pop_back();
  if (labels.empty()) Fail(ErrorKind::kInvalidInput, "the file holds no labels");
  return labels;
}

Extents ParseShape(std::string_view text) {
  const std::string original(text);
  const std::string plain = absl::StrReplaceAll(
      original,
      {{"x", ","}, {"X", ","}, {"×", ","}, {"*", ","}, {"(", ""}, {")", ""}, {"[", ""}, {"]", ""}});
  if (plain.empty() || plain == "scalar") return {};
  std::vector<std::string> parts = absl::StrSplit(plain, ',');
  if (original.ends_with(",)")) parts.pop_back();  // Python's tuple of one.
  Extents extents;
  for (const std::string& part : parts) {
    int64_t extent = 0;
    if (!absl::SimpleAtoi(part, &extent) || extent < 0) {
      Fail(ErrorKind::kInvalidInput, "'", original,
           "' is not a shape; write whole numbers, as in 1x3x224x224 or 1,3,224,224");
    }
    extents.push_back(extent);
  }
  return extents;
}

}  // namespace onnxcl::files
