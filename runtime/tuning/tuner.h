#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "runtime/tuning/search.h"
#include "runtime/tuning/workload.h"

namespace onnxcl::tuning {

struct TuneOptions {
  // No candidate is started after this.
  std::chrono::steady_clock::time_point deadline;
  // For each problem, besides its default. 0 sets no limit.
  int most_candidates = 0;
  // Called now and then. It may throw to give up.
  std::function<void()> checkpoint = [] {};
};

struct TuneReport {
  // The device time of all launches with the default kernels.
  double default_ms = 0;
  // The largest share of the run first.
  std::vector<Search> problems;
};

// Times the graphs' candidate kernels. Results go into the tuning file as they are found.
TuneReport Tune(const ocl::Device& device, const ModelOptions& model,
                compiler::KernelChecks& checks, Span<RecordedGraph> graphs,
                const TuneOptions& options);

}  // namespace onnxcl::tuning
