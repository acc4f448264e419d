#pragma once

#include <string>
#include <vector>

#include "frontend/model_info.h"
#include "tools/onnx_run/arguments.h"
#include "tools/onnx_run/json.h"

namespace onnxcl::cli {

// "float32 1x1000", "sequence of 3 tensors" or "none".
std::string DescribeType(const Datum& datum);
// An object with `name`, `type` and, for a tensor, `shape`.
Json DatumJson(const std::string& name, const Datum& datum);
std::string FormatElement(const Tensor& tensor, int64_t index);

// Follows --output-dir and --output-format.
void WriteOutputs(const ModelInfo& model, const std::vector<Datum>& outputs,
                  const Arguments& arguments);

}  // namespace onnxcl::cli
