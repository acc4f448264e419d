#include "runtime/tuning/search.h"

#include <algorithm>

namespace onnxcl::tuning {
namespace {

// Lower is better. Every variant gets one trial, and then the quicker ones get most of the rest.
double Prospect(const std::vector<Trial>& trials, const std::string& variant) {
  constexpr double kPenaltyForEachTrial = 0.1;
  std::optional<double> quickest;
  int count = 0;
  for (const Trial& trial : trials) {
    if (trial.choice.variant != variant) continue;
    ++count;
    if (!trial.milliseconds || !trial.failure.empty()) continue;
    quickest = std::min(*trial.milliseconds, quickest.value_or(*trial.milliseconds));
  }
  if (count == 0) return 0;
  const double guess = 2 * trials.front().milliseconds.value_or(1);
  return quickest.value_or(guess) * (1 + kPenaltyForEachTrial * count);
}

}  // namespace

void Search::StartTrial() {
  const auto next = std::ranges::min_element(
      untried, {}, [&](const planner::Choice& choice) { return Prospect(trials, choice.variant); });
  trials.push_back({*next});
  untried.erase(next);
}

}  // namespace onnxcl::tuning
