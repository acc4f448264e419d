#include "runtime/api/size_search.h"

#include <algorithm>
#include <random>

#include "runtime/base/dim.h"
#include "runtime/base/error.h"

namespace onnxcl::api {
namespace {

using Cell = std::vector<SizeRange>;

constexpr int64_t kMostTrials = 16384;
constexpr int64_t kFewestSamples = 96;
constexpr int64_t kMostCells = 4096;

// Sizes of 0 and 1 are compiled as constants.
std::vector<SizeRange> ByClass(const SizeRange& range) {
  std::vector<SizeRange> parts;
  for (int64_t first = range.first; first <= range.last; first = parts.back().last + range.step) {
    const int64_t end = std::min(first < 2 ? first : SizeClassOf(first).last, range.last);
    parts.push_back({first, end - (end - first) % range.step, range.step});
  }
  return parts;
}

double CountOf(const Cell& cell) {
  double count = 1;
  for (const SizeRange& range : cell) count *= static_cast<double>(range.count());
  return count;
}

void TryAll(const Cell& cell, const SizeSearch::Trial& trial) {
  Sizes sizes(cell.size());
  for (int64_t number = 0; number < static_cast<int64_t>(CountOf(cell)); ++number) {
    int64_t rest = number;
    for (size_t i = 0; i < cell.size(); rest /= cell[i++].count()) {
      sizes[i] = cell[i].first + rest % cell[i].count() * cell[i].step;
    }
    trial(sizes);
  }
}

// Leans towards what guards ask about: ends, multiples, and sizes that equal another.
Sizes Sample(const Cell& cell, std::minstd_rand& random) {
  const auto below = [&](int64_t bound) { return static_cast<int64_t>(random() % bound); };
  const int64_t multiple = below(2) == 0 ? 1 : 2 << below(6);
  Sizes sizes;
  for (const SizeRange& range : cell) {
    int64_t size = (range.first + below(range.count()) * range.step) / multiple * multiple;
    const int64_t way = below(8);
    if (way == 0) size = range.first + below(4) * range.step;
    if (way == 1) size = range.last;
    if (way == 2 && !sizes.empty()) size = sizes[below(std::ssize(sizes))];
    size = std::clamp(size, range.first, range.last);
    sizes.push_back(size - (size - range.first) % range.step);
  }
  return sizes;
}

}  // namespace

SizeSearch::SizeSearch(const std::vector<SizeRange>& ranges)
    : is_exhaustive_(CountOf(ranges) <= kMostTrials) {
  for (const SizeRange& range : ranges) {
    cells_ *= std::ssize(parts_.emplace_back(ByClass(range)));
    if (cells_ <= kMostCells) continue;
    Fail(ErrorKind::kLimit, "the ranges cover more than ", kMostCells,
         " combinations of size classes; narrow them, or write one dimension as a sum of others");
  }
}

void SizeSearch::Search(int64_t cell, const Trial& trial) const {
  std::minstd_rand random(cell + 1);
  Cell ranges;
  for (const std::vector<SizeRange>& parts : parts_) {
    ranges.push_back(parts[cell % std::ssize(parts)]);
    cell /= std::ssize(parts);
  }
  const int64_t samples = std::max(kMostTrials / 2 / cells_, kFewestSamples);
  if (is_exhaustive_ || CountOf(ranges) <= static_cast<double>(2 * samples)) {
    return TryAll(ranges, trial);
  }
  Cell corners = ranges;
  for (SizeRange& range : corners) range.step = std::max<int64_t>(range.last - range.first, 1);
  TryAll(corners, trial);
  for (int64_t left = samples; left > 0; --left) {
    if (trial(Sample(ranges, random))) left = samples;
  }
}

}  // namespace onnxcl::api
