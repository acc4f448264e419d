#pragma once

#include <functional>
#include <vector>

namespace onnxcl::cli {

struct ReleaseProblem {
  // What narrowing each candidate is worth, in the order of the run. They sum to 1.
  std::vector<double> gains;
  // The outputs' error with the marked candidates narrow and the others in float32.
  std::function<double(const std::vector<bool>& released)> error;
  // Releasing nothing meets it.
  double target = 0;
  std::function<bool()> has_time;
};

// Which candidates can be narrow together. The result was tried, and meets the target. Once time is
// up, only a few more trials are made.
std::vector<bool> FindReleases(const ReleaseProblem& problem);

}  // namespace onnxcl::cli
