#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "runtime/cl/pacing.h"
#include "runtime/cl/queue.h"
#include "runtime/planner/plan.h"

namespace onnxcl::executor {

// Some of a launch's work-groups.
struct Slice {
  ocl::Range range;
  // Its part of the launch.
  double share = 1;
  // Estimated. 0 without slices.
  double ms = 0;
};

// Keeps one queue's work in pieces between which the device can draw the screen. It estimates their
// times from their arithmetic and memory traffic, at a speed that it learns from each wait.
class Pacer {
 public:
  using Clock = std::chrono::steady_clock;

  Pacer(const ocl::Pacing& pacing, int compute_units);

  // A launch that repeats is cut into its turns. Valid until the next call.
  Span<Slice> Cut(const planner::Launch& launch, Span<int64_t> dims);
  // Whether work of this length is to be flushed.
  bool Fills(double ms) const { return slice_ms_ > 0 && ms >= slice_ms_ * 3 / 4; }
  // Counts work that was just queued, and flushes when it fills a slice. With `holds_back` it then
  // waits for the slice before, so that a run that is cancelled has little to finish.
  void Add(ocl::Queue& queue, double ms, bool holds_back);
  // After a wait for everything, which began at `start`.
  void Learn(Clock::time_point start);
  // The time since the last wait tells nothing of the device.
  void Forget();

  bool cuts() const { return cuts_; }
  // Launches stay whole, but are still flushed.
  void StopCutting() { cuts_ = false; }
  double gflops() const { return gflops_; }

 private:
  double slice_ms_;
  bool cuts_;
  double guessed_gflops_;
  double gflops_;
  int64_t compute_units_;
  std::vector<Slice> slices_;

  double unflushed_ms_ = 0;
  ocl::Owned<cl_event> flushed_;
  // Since the last wait.
  std::optional<Clock::time_point> first_queued_;
  double queued_ms_ = 0;
};

}  // namespace onnxcl::executor
