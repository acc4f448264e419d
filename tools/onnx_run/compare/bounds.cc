#include "tools/onnx_run/compare/bounds.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tools/onnx_run/command_line.h"

namespace onnxcl::cli {
namespace {

constexpr double kFp32Bound = 1e-4;
constexpr double kNarrowBound = 1e-2;
// Steps that land the other way spread through later layers: onnxruntime's own integer and float
// paths differ by about 1e-2.
constexpr double kQuantizedBound = 5e-2;

double Excess(const Difference& difference, const Tolerance& tolerance) {
  if (difference.max_abs == 0) return 0;
  double excess = std::numeric_limits<double>::infinity();
  if (tolerance.rel_l2 > 0) excess = difference.rel_l2 / *tolerance.rel_l2;
  const double allowed =
      tolerance.atol.value_or(0) + tolerance.rtol.value_or(0) * difference.largest_wanted;
  return allowed > 0 ? std::min(excess, difference.max_abs / allowed) : excess;
}

}  // namespace

Bounds::Bounds(const Arguments& arguments, FolderSettings folder, bool model_is_narrow)
    : flags_{arguments.rtol, arguments.atol}, folder_(std::move(folder)) {
  const Precision precision = arguments.model_options.precision;
  default_rel_l2_ = model_is_narrow || precision != Precision::kFp32 ? kNarrowBound : kFp32Bound;
  narrower_than_folder_ = precision != WithFlags({}, folder_.flags).precision;
}

Tolerance Bounds::ForOutput(size_t index, DType dtype, std::optional<double> step) const {
  if (!flags_.empty()) return flags_;
  Tolerance tolerance = folder_.ToleranceOf(index);
  if (!tolerance.empty()) {
    if (narrower_than_folder_) tolerance.rel_l2 = ForLayers();
    return tolerance;
  }
  if (step) return {.atol = IsFloat(dtype) ? OneStep(*step) : *step};
  if (!IsFloat(dtype)) return {.atol = 0};
  return {.rel_l2 = IsNarrowFloat(dtype) ? kNarrowBound : default_rel_l2_};
}

Tolerance Bounds::ForOutputOfRightLayers(size_t index, DType dtype,
                                         std::optional<double> step) const {
  Tolerance tolerance = ForOutput(index, dtype, step);
  const bool is_default = flags_.empty() && folder_.ToleranceOf(index).empty();
  if (is_default && (step || IsFloat(dtype))) tolerance.rel_l2 = kQuantizedBound;
  return tolerance;
}

double Bounds::ForLayers() const {
  const double stated = folder_.tolerance.rel_l2.value_or(default_rel_l2_);
  return flags_.rel_l2.value_or(narrower_than_folder_ ? std::max(stated, kNarrowBound) : stated);
}

Score ScoreOutputs(const std::vector<Datum>& ours, const std::vector<Datum>& theirs,
                   const Comparison& comparison) {
  const auto failed = [](const OutputComparison& output) { return output.mismatch.has_value(); };
  const bool any_failed = std::ranges::any_of(comparison.outputs, failed);
  Score score;
  for (size_t i = 0; i < ours.size(); ++i) {
    const OutputComparison& output = comparison.outputs[i];
    const Difference difference = Measure(ours[i], theirs[i]);
    if (FindMismatch(ours[i], theirs[i], output.tolerance)) score.passed = false;
    score.excess = std::max(score.excess, Excess(difference, output.tolerance));
    if (failed(output) || !any_failed) score.rel_l2 = std::max(score.rel_l2, difference.rel_l2);
  }
  // A bound on each element is only roughly one on the largest error.
  if (!score.passed) score.excess = std::max(score.excess, std::nextafter(1.0, 2.0));
  return score;
}

bool PassWithoutLayers(const std::vector<Datum>& ours, const std::vector<Datum>& theirs,
                       const Comparison& comparison) {
  for (size_t i = 0; i < ours.size(); ++i) {
    const Tolerance& tolerance = comparison.outputs[i].tolerance_without_layers;
    if (FindMismatch(ours[i], theirs[i], tolerance)) return false;
  }
  return true;
}

}  // namespace onnxcl::cli
