#include "tools/onnx_run/accuracy.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tools/onnx_run/console.h"
#include "tools/onnx_run/outputs.h"

namespace onnxcl::cli {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr Difference kIncomparable = {.max_abs = kInfinity, .rel_l2 = kInfinity, .cosine = 0};

double ElementError(const Tensor& got, const Tensor& wanted, int64_t index) {
  if (wanted.dtype() == DType::kString) {
    return got.string(index) == wanted.string(index) ? 0 : kInfinity;
  }
  const double a = got.GetDouble(index);
  const double b = wanted.GetDouble(index);
  if (a == b && IsInteger(got.dtype()) && IsInteger(wanted.dtype())) {
    // Large integers that differ can round to the same double.
    const uint64_t gap = static_cast<uint64_t>(got.GetInt(index)) - wanted.GetInt(index);
    return static_cast<double>(std::min(gap, 0 - gap));
  }
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : kInfinity;
}

Tolerance DefaultTolerance(DType dtype) {
  if (!IsFloat(dtype)) return {.atol = 0};
  // ONNX's runner allows bfloat16 two units in the last place.
  return {.atol = 1e-7, .rtol = dtype == DType::kBFloat16 ? 0x1p-6 : 1e-3};
}

std::optional<std::string> FindElementMismatch(const Tensor& got, const Tensor& wanted,
                                               const Tolerance& tolerance) {
  int64_t count = 0;
  int64_t worst = 0;
  double worst_error = 0;
  for (int64_t i = 0; i < wanted.size(); ++i) {
    const double error = ElementError(got, wanted, i);
    if (error == 0) continue;
    if (std::isfinite(error) &&
        error <= tolerance.atol.value_or(0) +
                     tolerance.rtol.value_or(0) * std::abs(wanted.GetDouble(i))) {
      continue;
    }
    ++count;
    if (error <= worst_error) continue;
    worst = i;
    worst_error = error;
  }
  if (count == 0) return std::nullopt;
  return absl::StrCat(count, " of ", wanted.size(), " elements are outside ", Describe(tolerance),
                      "; element ", worst, " is ", FormatElement(got, worst), ", expected ",
                      FormatElement(wanted, worst));
}

std::optional<std::string> FindTensorMismatch(const Tensor& got, const Tensor& wanted,
                                              const Tolerance& tolerance) {
  if (got.dtype() != wanted.dtype() || got.extents() != wanted.extents()) {
    return absl::StrCat("got ", Name(got.dtype()), " ", FormatExtents(got.extents()), ", expected ",
                        Name(wanted.dtype()), " ", FormatExtents(wanted.extents()));
  }
  if (tolerance.empty()) return FindElementMismatch(got, wanted, DefaultTolerance(got.dtype()));
  if (!tolerance.rel_l2) return FindElementMismatch(got, wanted, tolerance);
  const Difference difference = Measure(got, wanted);
  if (difference.rel_l2 <= *tolerance.rel_l2) return std::nullopt;
  if (tolerance.atol || tolerance.rtol || std::isinf(difference.max_abs)) {
    return FindElementMismatch(got, wanted, tolerance);
  }
  return absl::StrCat("relative L2 ", FormatNumber(difference.rel_l2), " exceeds ",
                      *tolerance.rel_l2);
}

}  // namespace

std::string Describe(const Tolerance& tolerance) {
  std::vector<std::string> bounds;
  if (tolerance.rel_l2) bounds.push_back(absl::StrCat("relative L2 ", *tolerance.rel_l2));
  if (tolerance.rtol) bounds.push_back(absl::StrCat("rtol ", *tolerance.rtol));
  if (tolerance.atol) bounds.push_back(absl::StrCat("atol ", *tolerance.atol));
  return absl::StrJoin(bounds, ", ");
}

Difference Measure(const Tensor& got, const Tensor& wanted) {
  const bool strings = wanted.dtype() == DType::kString;
  if (got.extents() != wanted.extents() || (got.dtype() == DType::kString) != strings) {
    return kIncomparable;
  }
  Difference result;
  // Wide enough for the squares of any double.
  long double error_squares = 0;
  long double got_squares = 0;
  long double wanted_squares = 0;
  long double products = 0;
  for (int64_t i = 0; i < wanted.size(); ++i) {
    const double error = ElementError(got, wanted, i);
    result.max_abs = std::max(result.max_abs, error);
    if (strings) continue;
    const long double a = got.GetDouble(i);
    const long double b = wanted.GetDouble(i);
    result.nans += std::isnan(a);
    result.infinities += std::isinf(a);
    result.wanted_nans += std::isnan(b);
    result.wanted_infinities += std::isinf(b);
    if (!std::isfinite(b)) continue;
    result.largest_wanted = std::max(result.largest_wanted, static_cast<double>(std::abs(b)));
    if (!std::isfinite(a)) {
      ++result.overflows;
      continue;
    }
    error_squares += static_cast<long double>(error) * error;
    got_squares += a * a;
    wanted_squares += b * b;
    products += a * b;
  }
  result.error_l2 = static_cast<double>(std::sqrt(error_squares));
  result.wanted_l2 = static_cast<double>(std::sqrt(wanted_squares));
  result.elements = wanted.size();
  if (result.max_abs == 0) return result;
  const bool has_ratio = std::isfinite(result.max_abs) && wanted_squares > 0;
  result.rel_l2 =
      has_ratio ? static_cast<double>(std::sqrt(error_squares / wanted_squares)) : kInfinity;
  const long double norms = std::sqrt(got_squares) * std::sqrt(wanted_squares);
  result.cosine = norms > 0 ? static_cast<double>(products / norms) : 0;
  return result;
}

void KeepWorst(const Difference& item, Difference& all) {
  all.max_abs = std::max(all.max_abs, item.max_abs);
  all.rel_l2 = std::max(all.rel_l2, item.rel_l2);
  all.cosine = std::min(all.cosine, item.cosine);
  all.largest_wanted = std::max(all.largest_wanted, item.largest_wanted);
  all.nans += item.nans;
  all.infinities += item.infinities;
  all.wanted_nans += item.wanted_nans;
  all.wanted_infinities += item.wanted_infinities;
  all.overflows += item.overflows;
}

Difference Measure(const Datum& got, const Datum& wanted) {
  if (got.kind != wanted.kind || got.items.size() != wanted.items.size()) return kIncomparable;
  if (got.kind == Datum::Kind::kTensor) return Measure(got.tensor, wanted.tensor);
  Difference all;
  for (size_t i = 0; i < got.items.size(); ++i) {
    KeepWorst(Measure(got.items[i], wanted.items[i]), all);
  }
  return all;
}

std::optional<std::string> FindMismatch(const Datum& got, const Datum& wanted,
                                        const Tolerance& tolerance) {
  if (got.kind != wanted.kind || got.items.size() != wanted.items.size()) {
    return absl::StrCat("got ", DescribeType(got), ", expected ", DescribeType(wanted));
  }
  if (got.kind == Datum::Kind::kTensor) {
    return FindTensorMismatch(got.tensor, wanted.tensor, tolerance);
  }
  for (size_t i = 0; i < got.items.size(); ++i) {
    const auto mismatch = FindTensorMismatch(got.items[i], wanted.items[i], tolerance);
    if (mismatch) return absl::StrCat("item ", i, ": ", *mismatch);
  }
  return std::nullopt;
}

int64_t ClassCount(const Tensor& scores) {
  const Extents& extents = scores.extents();
  const auto last = std::find_if(extents.rbegin(), extents.rend(), [](int64_t n) { return n > 1; });
  return last == extents.rend() ? 1 : *last;
}

std::vector<int64_t> TopClasses(const Tensor& scores, int64_t row, int k) {
  const int64_t count = ClassCount(scores);
  const auto sort_key = [&](int64_t index) {
    const double score = scores.GetDouble(row * count + index);
    return std::pair(std::isnan(score) ? kInfinity : -score, index);
  };
  std::vector<int64_t> classes(count);
  std::iota(classes.begin(), classes.end(), 0);
  const auto end = classes.begin() + std::min<int64_t>(k, count);
  std::partial_sort(classes.begin(), end, classes.end(),
                    [&](int64_t a, int64_t b) { return sort_key(a) < sort_key(b); });
  classes.erase(end, classes.end());
  return classes;
}

}  // namespace onnxcl::cli
