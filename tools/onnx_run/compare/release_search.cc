// Starts from float32 everywhere, so that there is an answer at any time, and narrows stretches of
// neighbouring candidates. One that adds more than its share of error is halved, to find the few
// nodes in it that matter. Only the kernels at the ends of a stretch mix types, so a trial builds
// few new programs.

#include "tools/onnx_run/compare/release_search.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

namespace onnxcl::cli {
namespace {

// A stretch may use this many times its share of the room for error, and at least this much.
constexpr double kGenerosity = 2;
constexpr double kLeastShare = 0.02;
// If this many halvings win less than this share of what is left, the error is spread evenly and
// more will find nothing.
constexpr size_t kPatience = 12;
constexpr double kLeastProgress = 0.15;
constexpr int kLastTrials = 4;

class Search {
 public:
  explicit Search(const ReleaseProblem& problem)
      : problem_(problem),
        released_(problem.gains.size()),
        most_(problem.target * problem.target),
        spent_(Squared(released_)),
        room_(most_ - spent_) {}

  std::vector<bool> Run() && {
    if (released_.empty()) return released_;
    Try(Make(0, released_.size()));
    while (MakesProgress()) {
      const auto worth = [](const Stretch& x) { return x.end - x.begin > 1 ? x.gain : 0; };
      const auto next = std::ranges::max_element(refused_, {}, worth);
      if (next == refused_.end() || worth(*next) == 0 || !problem_.has_time()) break;
      const Stretch stretch = *next;
      refused_.erase(next);
      Halve(stretch);
    }
    SpendTheRest();
    return std::move(released_);
  }

 private:
  struct Stretch {
    size_t begin;
    size_t end;
    double gain;
    // What it adds to the square of the error, as independent errors add in squares.
    double cost = 0;
  };

  double Squared(const std::vector<bool>& released) const {
    return std::pow(problem_.error(released), 2);
  }

  bool MakesProgress() {
    history_.push_back(0);
    for (const Stretch& stretch : refused_) history_.back() += stretch.gain;
    if (history_.size() <= kPatience) return true;
    return history_.back() < (1 - kLeastProgress) * history_[history_.size() - 1 - kPatience];
  }

  Stretch Make(size_t begin, size_t end) const {
    const double* gains = problem_.gains.data();
    return {begin, end, std::accumulate(gains + begin, gains + end, 0.0)};
  }

  double Allowance(const Stretch& stretch) const {
    return std::min(most_ - spent_, room_ * std::max(kGenerosity * stretch.gain, kLeastShare));
  }

  static void Mark(const Stretch& stretch, std::vector<bool>& released) {
    for (size_t i = stretch.begin; i < stretch.end; ++i) released[i] = true;
  }

  // Returns its cost if it is released.
  std::optional<double> Try(Stretch stretch) {
    std::vector<bool> released = released_;
    Mark(stretch, released);
    const double squared = Squared(released);
    stretch.cost = squared - spent_;
    if (stretch.cost > Allowance(stretch)) {
      refused_.push_back(stretch);
      return std::nullopt;
    }
    released_ = std::move(released);
    spent_ = squared;
    return stretch.cost;
  }

  void Halve(const Stretch& whole) {
    size_t middle = whole.begin + 1;
    for (double gain = problem_.gains[whole.begin];
         middle + 1 < whole.end && gain + problem_.gains[middle] <= whole.gain / 2; ++middle) {
      gain += problem_.gains[middle];
    }
    Stretch second = Make(middle, whole.end);
    if (const std::optional<double> cost = Try(Make(whole.begin, middle))) {
      // Then the trouble is in the second half, which needs no trial to show it.
      second.cost = whole.cost - *cost;
      if (second.cost > Allowance(second)) return refused_.push_back(second);
    }
    Try(second);
  }

  // Releases the best bargains among the refused stretches that still fit.
  void SpendTheRest() {
    std::ranges::sort(refused_, {}, [](const Stretch& x) { return x.cost / x.gain; });
    std::vector<Stretch> chosen;
    double expected = spent_;
    for (const Stretch& stretch : refused_) {
      if (expected + stretch.cost > most_) continue;
      expected += stretch.cost;
      chosen.push_back(stretch);
    }
    for (int trial = 0; trial < kLastTrials && !chosen.empty(); ++trial) {
      std::vector<bool> released = released_;
      for (const Stretch& stretch : chosen) Mark(stretch, released);
      if (Squared(released) <= most_) {
        released_ = std::move(released);
        return;
      }
      chosen.resize(chosen.size() / 2);
    }
  }

  const ReleaseProblem& problem_;
  std::vector<bool> released_;
  // Squares of errors: the target, the present one, and what lay between them at the start.
  double most_;
  double spent_;
  double room_;
  std::vector<Stretch> refused_;
  // The gain that was still refused before each halving.
  std::vector<double> history_;
};

}  // namespace

std::vector<bool> FindReleases(const ReleaseProblem& problem) { return Search(problem).Run(); }

}  // namespace onnxcl::cli
