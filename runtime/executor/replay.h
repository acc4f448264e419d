#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "runtime/cl/recording.h"
#include "runtime/executor/bound_kernel.h"
#include "runtime/executor/stream.h"

namespace onnxcl::executor {

// Records a plan's launches in the second of two runs in a row that have the same sizes and memory,
// and replays them for as long as runs stay the same.
class Replay {
 public:
  // Before each run: whether it repeats the last. If not, or if Enqueue declines, the kernels must
  // be queued one by one and Launched called.
  bool Repeats(Stream& stream, Span<Location> locations, Span<int64_t> dims);
  // Calls `queued` with the estimated milliseconds of each part that it queues.
  bool Enqueue(Stream& stream, const planner::Plan& plan, Span<BoundKernel> kernels,
               Span<int64_t> dims, const std::function<void(double)>& queued);
  // Every kernel now holds the arguments of this run.
  void Launched() { holds_arguments_ = true; }

 private:
  struct Part {
    std::shared_ptr<ocl::Recording> recording;
    double ms = 0;
    int launches = 0;
  };

  static std::vector<Part> Record(Stream& stream, const planner::Plan& plan,
                                  Span<BoundKernel> kernels, Span<int64_t> dims);

  std::vector<int64_t> key_;
  bool holds_arguments_ = false;
  std::vector<Part> parts_;
  // The stream's count of waits when they were last queued.
  int64_t queued_at_ = -1;
};

}  // namespace onnxcl::executor
