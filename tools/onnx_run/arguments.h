#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/base/options.h"
#include "tools/tensor_files/fitting.h"

namespace onnxcl::cli {

// Everything that the command line can say. A command reads the groups that it accepts.
struct Arguments {
  std::string model;
  std::vector<std::string> folders;
  bool json = false;
  bool quiet = false;

  std::string device;
  std::optional<std::string> cache_dir;
  bool no_cache = false;
  std::string fallback;
  std::optional<double> slice_ms;
  std::string priority = "normal";
  std::optional<bool> recorded_queues;
  ModelOptions model_options;
  std::vector<std::string> last_position;

  std::vector<std::string> inputs;
  std::vector<std::string> shapes;
  std::vector<std::string> dims;
  uint64_t seed = 0;
  files::ImageOptions image;

  std::string output_dir;
  std::string output_format = "npy";
  int top = 0;
  std::string labels;

  bool plan = false;
  bool dump_ir = false;
  std::string dump_kernels;

  int runs = 20;
  int warmup = 3;
  bool no_transfer = false;
  bool profile = false;
  std::string trace;
  bool decode = false;
  int prompt = 128;

  double budget_seconds = 60;
  int candidates = 0;

  double tune_seconds = 0;
  bool frames = false;
  bool no_state = false;

  std::vector<std::string> filters;
  bool thorough = false;

  std::optional<double> rel_l2;
  std::optional<double> rtol;
  std::optional<double> atol;

  bool layers = false;
  std::string report;
  std::string save;
  double layer_budget_mib = 256;
  std::string fix;
  double fix_budget_seconds = 120;
  std::string reference_model;
  bool optimize_reference = false;
};

}  // namespace onnxcl::cli
