#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/cl/device.h"
#include "runtime/selftest/problem_library.h"

namespace onnxcl::selftest {

// The best of a few runs of kernels that do nothing else.
struct Ceilings {
  double fp32_gflops = 0;
  // Empty without half arithmetic.
  std::optional<double> fp16_gflops;
  double gigabytes_per_second = 0;
  // From the host: each of many launches that do nearly nothing.
  double launch_microseconds = 0;
};

Ceilings MeasureCeilings(const ocl::Device& device);

struct Timing {
  // As "variant:parameters".
  std::vector<std::string> kernels;
  double ms = 0;
  double flops = 0;
  double bytes_moved = 0;
};

// Typical layers of vision and language models, in the sizes that phones run.
std::vector<Problem> TimedProblems();
// With the default kernels: the median of a few runs.
Timing Time(const ocl::Device& device, const Problem& problem);

}  // namespace onnxcl::selftest
