#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "runtime/base/tensor.h"

namespace onnxcl {

struct PrepareOptions {
  // See api::InputRanges.
  std::vector<std::string> dims;
  // Empty, or for each input a value that runs will give it, or kNone.
  std::vector<Datum> examples;
  // As runs will have it: a cache that stays on the device has plans of its own.
  std::vector<bool> keep_on_device;
  double tune_seconds = 0;
  // Also builds the program that converts camera frames.
  bool frames = false;
  // Called often. It may throw to give up.
  std::function<void(int64_t done, int64_t total)> progress;
};

struct PrepareReport {
  int64_t graphs_compiled = 0;
  int64_t sizes_tried = 0;
  // Those that the model does not take.
  int64_t sizes_refused = 0;
  // Every size was tried, and not only samples.
  bool is_exhaustive = false;
  // What is compiled also depends on the inputs' values, so other values may still compile.
  bool depends_on_data = false;
};

}  // namespace onnxcl
