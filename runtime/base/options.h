#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace onnxcl {

enum class Precision { kFp32, kTf32, kFp16, kFp16Fast };

enum class LogLevel { kProgress, kInfo, kWarning };
using Logger = std::function<void(LogLevel, const std::string&)>;

// Bounds on what a model may ask for, well above real models.
struct Limits {
  int max_nesting = 64;
  int max_rank = 16;
  int64_t max_nodes = 2'000'000;
  int64_t max_tensor_bytes = int64_t{1} << 35;
  int64_t max_loop_iterations = 100'000'000;
  // Runs an opset newer than any known as the newest known, with a warning.
  bool allow_newer_opsets = false;
};

// The one optimisation that is no pass over the graph: running consecutive launches as one.
inline constexpr char kChainPass[] = "chain";

struct ModelOptions {
  Precision precision = Precision::kFp32;
  // ONNX nodes that stay in float32 when the precision is narrower.
  std::vector<std::string> fp32_nodes;
  // Measured: a product's result fits float16 even if an operand looks as if it might not.
  bool products_fit_half = false;
  // Plans for this GPU's tables and limits instead of the device's own.
  std::string target;
  // Empty: the device's file in the cache folder, if there is one.
  std::string tuning_file;
  // "NAME" or "NAME:key=value,...": used wherever it applies.
  std::vector<std::string> forced_variants;
  // Optimisations to leave out, by name; "all" names every one.
  std::vector<std::string> disabled_passes;
  // False gives every tensor memory of its own.
  bool reuse_memory = true;
  // Launches between flushes of the queue; 0 flushes once a run.
  int flush_interval = 0;
  Limits limits;

  bool Disables(std::string_view pass) const {
    return std::ranges::any_of(
        disabled_passes, [&](const std::string& name) { return name == pass || name == "all"; });
  }
};

}  // namespace onnxcl
