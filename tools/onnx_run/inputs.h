#pragma once

#include <string>
#include <vector>

#include "frontend/model_info.h"
#include "tools/onnx_run/arguments.h"

namespace onnxcl::cli {

struct Inputs {
  // One for each of the model's inputs.
  std::vector<Datum> values;
  // The names of those that were generated.
  std::vector<std::string> generated;
  // Which flags replace the generated values, for when the model fails on them.
  std::string advice;
};

// Reads what --input names, and generates the rest from --shape, --dim and --seed.
Inputs PrepareInputs(const ModelInfo& model, const Arguments& arguments);

}  // namespace onnxcl::cli
