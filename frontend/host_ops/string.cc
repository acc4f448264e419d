#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "frontend/host_ops/host_ops.h"
#include "frontend/host_ops/text.h"
#include "frontend/lower/families.h"
#include "runtime/base/narrow_float.h"

namespace onnxcl::frontend {
namespace {

// The shortest text that reads back as the same number.
std::string FormatElement(const Tensor& x, int64_t index) {
  if (x.dtype() == DType::kUInt64) return absl::StrCat(x.GetBits(index));
  if (!IsFloat(x.dtype())) return absl::StrCat(x.GetInt(index));
  const double value = x.GetDouble(index);
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "INF" : "-INF";
  char text[32];
  const auto result = x.dtype() == DType::kFloat64
                          ? std::to_chars(text, std::end(text), value)
                          : std::to_chars(text, std::end(text), static_cast<float>(value));
  return {text, result.ptr};
}

void ParseElement(const std::string& text, bool saturate, Tensor& y, int64_t index) {
  int64_t integer = 0;
  uint64_t bits = 0;
  double real = 0;
  if (IsInteger(y.dtype()) && absl::SimpleAtoi(text, &integer)) return y.SetInt(index, integer);
  if (y.dtype() == DType::kUInt64 && absl::SimpleAtoi(text, &bits)) return y.SetBits(index, bits);
  if (!absl::SimpleAtod(text, &real))
    Fail(ErrorKind::kInvalidInput, "'", text, "' is not a number");
  if (saturate && IsFloat(y.dtype()) && Bits(y.dtype()) == 8) {
    real = std::clamp(real, -LargestFinite(y.dtype()), LargestFinite(y.dtype()));
  }
  y.SetDouble(index, real);
}

std::vector<Datum> CastStrings(const SourceNode& node, Span<Datum> inputs) {
  const Tensor& x = RequiredTensor(inputs, 0);
  const DType dtype = node.Has("to") ? node.Type("to") : RequiredTensor(inputs, 1).dtype();
  if (dtype == x.dtype()) return {x};
  Tensor y = BoundedTensor(node, dtype, x.extents());
  const bool saturate = node.Flag("saturate", true);
  for (int64_t i = 0; i < x.size(); ++i) {
    if (dtype == DType::kString) {
      y.mutable_string(i) = FormatElement(x, i);
    } else {
      ParseElement(x.string(i), saturate, y, i);
    }
  }
  return {y};
}

// The element of `x` that lands at `position` when it is broadcast to `extents`.
int64_t BroadcastSource(const Tensor& x, const Extents& extents, int64_t position) {
  int64_t source = 0;
  int64_t stride = 1;
  for (int back = 1; back <= x.rank(); ++back) {
    const int64_t extent = x.extents()[x.rank() - back];
    source += position % extent * stride;
    stride *= extent;
    position /= extents[extents.size() - back];
  }
  return source;
}

std::vector<Datum> StringConcat(const SourceNode& node, Span<Datum> inputs) {
  const Tensor& a = RequiredTensor(inputs, 0);
  const Tensor& b = RequiredTensor(inputs, 1);
  const Extents extents = Hints(ir::BroadcastShapes(ToShape(a.extents()), ToShape(b.extents())));
  StringWriter y(node, extents);
  for (int64_t i = 0; i < y.tensor().size(); ++i) {
    y.Set(i, a.string(BroadcastSource(a, extents, i)) + b.string(BroadcastSource(b, extents, i)));
  }
  return {y.tensor()};
}

std::vector<std::string> SplitAtSpaces(absl::string_view text, int most_splits) {
  std::vector<std::string> words;
  for (text = absl::StripAsciiWhitespace(text); !text.empty();) {
    const auto* end = std::ssize(words) == most_splits
                          ? text.end()
                          : std::ranges::find_if(text, absl::ascii_isspace);
    words.emplace_back(text.begin(), end);
    text = absl::StripLeadingAsciiWhitespace(text.substr(words.back().size()));
  }
  return words;
}

std::vector<Datum> StringSplit(const SourceNode& node, Span<Datum> inputs) {
  const Tensor& x = RequiredTensor(inputs, 0);
  const std::string delimiter = node.String("delimiter", "");
  const auto most = static_cast<int>(std::clamp<int64_t>(node.Int("maxsplit", -1), -1, INT32_MAX));
  std::vector<std::vector<std::string>> parts(x.size());
  Tensor counts(DType::kInt64, x.extents());
  int64_t width = 0;
  for (int64_t i = 0; i < x.size(); ++i) {
    if (delimiter.empty()) {
      parts[i] = SplitAtSpaces(x.string(i), most);
    } else if (!x.string(i).empty()) {
      parts[i] = absl::StrSplit(x.string(i), absl::MaxSplits(delimiter, most));
    }
    counts.SetInt(i, std::ssize(parts[i]));
    width = std::max(width, counts.GetInt(i));
  }
  Extents extents = x.extents();
  extents.push_back(width);
  Tensor y = BoundedTensor(node, DType::kString, extents);
  for (int64_t i = 0; i < x.size(); ++i) {
    for (int64_t j = 0; j < std::ssize(parts[i]); ++j)
      y.mutable_string(i * width + j) = parts[i][j];
  }
  return {y, counts};
}

std::vector<Datum> StringNormalizer(const SourceNode& node, Span<Datum> inputs) {
  const Tensor& x = RequiredTensor(inputs, 0);
  ONNXCL_REQUIRE(x.rank() == 1 || (x.rank() == 2 && x.extents()[0] == 1),
                 "the input must be a vector or a single row");
  const std::string locale = node.String("locale", "");
  for (const char* language : {"az", "lt", "tr"}) {
    ONNXCL_SUPPORTED(!absl::StartsWith(locale, language), "the case rules of the locale '", locale,
                     "' are not supported");
  }
  const std::string action = node.String("case_change_action", "NONE");
  ONNXCL_SUPPORTED(action == "NONE" || action == "LOWER" || action == "UPPER",
                   "unknown case_change_action '", action, "'");
  const auto key = [is_exact = node.Flag("is_case_sensitive")](const std::string& word) {
    return is_exact ? word : ToLowerCase(word);
  };
  std::set<std::string> stopwords;
  for (const std::string& word : node.Strings("stopwords")) stopwords.insert(key(word));
  std::vector<std::string> kept;
  for (int64_t i = 0; i < x.size(); ++i) {
    const std::string& word = x.string(i);
    if (stopwords.contains(key(word))) continue;
    kept.push_back(action == "NONE" ? word : (action == "LOWER" ? ToLowerCase : ToUpperCase)(word));
  }
  if (kept.empty()) kept.emplace_back();
  Extents extents = x.extents();
  extents.back() = std::ssize(kept);
  return {StringVector(std::move(kept)).Reshaped(extents)};
}

std::vector<Datum> RegexFullMatch(const SourceNode& node, Span<Datum> inputs) {
  const Tensor& x = RequiredTensor(inputs, 0);
  const auto matches = CompilePattern(node.String("pattern"));
  Tensor y(DType::kBool, x.extents());
  for (int64_t i = 0; i < x.size(); ++i) y.SetInt(i, matches(x.string(i)) ? 1 : 0);
  return {y};
}

void CheckPattern(const SourceNode& node) { CompilePattern(node.String("pattern")); }

}  // namespace

OpRows StringOps() {
  return {
      Host("Cast", 9, CastStrings, "round_mode=up|down|nearest saturate to"),
      Host("CastLike", 15, CastStrings, "round_mode=up|down|nearest saturate").Inputs(2),
      Host("StringConcat", 20, StringConcat).Inputs(2),
      Host("StringSplit", 20, StringSplit, "delimiter maxsplit").Outputs(2),
      Host("StringNormalizer", 10, StringNormalizer,
           "case_change_action=NONE|LOWER|UPPER is_case_sensitive locale stopwords"),
      Host("RegexFullMatch", 20, RegexFullMatch, "pattern").CheckedBy(CheckPattern),
  };
}

}  // namespace onnxcl::frontend
