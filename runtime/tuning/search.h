#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/planner/selection.h"

namespace onnxcl::tuning {

struct Trial {
  bool has_run() const { return milliseconds || !failure.empty(); }

  planner::Choice choice;
  // Empty until it has run.
  std::optional<double> milliseconds;
  // Its output was compared with the default's and agreed. Only would-be winners are compared.
  bool is_checked = false;
  // Why it cannot be used.
  std::string failure;
};

// What is known about one problem's candidates.
struct Search {
  // Appends the most promising untried candidate to `trials`.
  void StartTrial();

  std::string key;
  // The nodes with this problem, and the time that they take in a run with the default.
  int layers = 0;
  double total_ms = 0;
  // The first is the default. Times are for one of the nodes.
  std::vector<Trial> trials;
  size_t best = 0;
  // Within each variant, the best guess comes first.
  std::vector<planner::Choice> untried;
};

}  // namespace onnxcl::tuning
