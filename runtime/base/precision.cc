#include "runtime/base/precision.h"

#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "runtime/base/atomic_file.h"
#include "runtime/base/error.h"

namespace onnxcl {
namespace {

constexpr std::pair<Precision, const char*> kNames[] = {
    {Precision::kFp32, "fp32"},
    {Precision::kTf32, "tf32"},
    {Precision::kFp16, "fp16"},
    {Precision::kFp16Fast, "fp16-fast"},
};

constexpr const char* kMagic = "onnxcl precision ";
constexpr int kVersion = 1;
constexpr size_t kLargestFile = size_t{64} << 20;

absl::string_view WithoutByteOrderMark(absl::string_view text) {
  return absl::StripPrefix(text, "\xEF\xBB\xBF");
}

void CheckHeader(absl::string_view line) {
  if (absl::StartsWith(line, "\xFF\xFE") || absl::StartsWith(line, "\xFE\xFF")) {
    Fail(ErrorKind::kInvalidInput, "it is saved as UTF-16; save it as UTF-8");
  }
  int version = 0;
  if (!absl::ConsumePrefix(&line, kMagic) || !absl::SimpleAtoi(line, &version) || version < 1) {
    Fail(ErrorKind::kInvalidInput, "it does not begin with '", kMagic, kVersion, "'");
  }
  if (version > kVersion) {
    Fail(ErrorKind::kUnsupported, "it has version ", version, ", and this release reads ",
         kVersion);
  }
}

struct Contents {
  std::optional<Precision> precision;
  bool products_fit_half = false;
  std::vector<std::string> nodes;
};

void ParseLine(absl::string_view line, Contents& contents) {
  if (line.empty() || line.front() == '#') return;
  const std::pair<absl::string_view, absl::string_view> words =
      absl::StrSplit(line, absl::MaxSplits(absl::ByAnyChar(" \t"), 1));
  const std::string value(absl::StripAsciiWhitespace(words.second));
  if (words.first == "precision") {
    contents.precision = ParsePrecision(value);
  } else if (line == "products-fit-half") {
    contents.products_fit_half = true;
  } else if (words.first == "fp32" && !value.empty()) {
    contents.nodes.push_back(value);
  } else {
    Fail(ErrorKind::kInvalidInput, "expected 'precision NAME', 'fp32 NODE' or 'products-fit-half'");
  }
}

Contents Parse(absl::string_view text) {
  const std::vector<absl::string_view> lines = absl::StrSplit(WithoutByteOrderMark(text), '\n');
  CheckHeader(lines.empty() ? "" : lines.front());
  Contents contents;
  for (size_t i = 1; i < lines.size(); ++i) {
    try {
      ParseLine(absl::StripAsciiWhitespace(lines[i]), contents);
    } catch (const Error& error) {
      throw error.WithContext(absl::StrCat("line ", i + 1));
    }
  }
  if (!contents.precision) Fail(ErrorKind::kInvalidInput, "it has no line 'precision NAME'");
  return contents;
}

// A name that a line cannot hold becomes a pattern, with '?' for each character in the way.
std::string OnOneLine(const std::string& node) {
  if (absl::StripAsciiWhitespace(node) == node && node.find('\n') == std::string::npos) return node;
  std::string pattern = LiteralPattern(node);
  for (char& c : pattern) {
    if (absl::ascii_isspace(c)) c = '?';
  }
  return pattern;
}

}  // namespace

const char* Name(Precision precision) {
  for (const auto& [known, name] : kNames) {
    if (known == precision) return name;
  }
  Fail(ErrorKind::kInternal, "a precision has no name");
}

std::vector<std::string> PrecisionNames() {
  std::vector<std::string> names;
  for (const auto& [precision, name] : kNames) names.emplace_back(name);
  return names;
}

Precision ParsePrecision(const std::string& name) {
  for (const auto& [precision, known] : kNames) {
    if (name == known) return precision;
  }
  Fail(ErrorKind::kInvalidInput, "'", name, "' is not one of ",
       absl::StrJoin(PrecisionNames(), ", "));
}

void ApplyPrecisionFile(const std::string& path, ModelOptions& options) {
  try {
    const std::optional<std::string> text = TryReadFile(path, kLargestFile);
    if (!text) Fail(ErrorKind::kInvalidInput, "it cannot be read");
    const Contents contents = Parse(*text);
    options.precision = *contents.precision;
    options.products_fit_half |= contents.products_fit_half;
    options.fp32_nodes.insert(options.fp32_nodes.end(), contents.nodes.begin(),
                              contents.nodes.end());
  } catch (const Error& error) {
    throw error.WithContext("precision file '" + path + "'");
  }
}

bool IsPrecisionFile(const std::string& path) {
  const std::optional<std::string> text = TryReadFile(path, kLargestFile);
  return text && absl::StartsWith(WithoutByteOrderMark(*text), kMagic);
}

std::string LiteralPattern(const std::string& text) {
  return absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}});
}

std::string FormatPrecisionFile(const ModelOptions& options,
                                const std::vector<std::string>& comments) {
  std::string text = absl::StrCat(kMagic, kVersion, "\n");
  for (const std::string& comment : comments) {
    absl::StrAppend(&text, "# ", absl::StrReplaceAll(comment, {{"\n", " "}}), "\n");
  }
  absl::StrAppend(&text, "precision ", Name(options.precision), "\n");
  if (options.products_fit_half) text += "products-fit-half\n";
  for (const std::string& node : options.fp32_nodes) {
    absl::StrAppend(&text, "fp32 ", OnOneLine(node), "\n");
  }
  return text;
}

}  // namespace onnxcl
