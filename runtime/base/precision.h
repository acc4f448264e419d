#pragma once

#include <string>
#include <vector>

#include "runtime/base/options.h"

// The names of precisions, and the file in which `onnx-run compare --fix` keeps its result.
namespace onnxcl {

const char* Name(Precision precision);
std::vector<std::string> PrecisionNames();
inline bool StoresHalves(Precision precision) {
  return precision == Precision::kFp16 || precision == Precision::kFp16Fast;
}
// Throws on any other text.
Precision ParsePrecision(const std::string& name);

// Sets the file's precision and adds its nodes to `fp32_nodes`. On failure nothing changes.
void ApplyPrecisionFile(const std::string& path, ModelOptions& options);
// Whether the file begins as a precision file of any version does.
bool IsPrecisionFile(const std::string& path);
// The shell pattern that matches just this text.
std::string LiteralPattern(const std::string& text);
std::string FormatPrecisionFile(const ModelOptions& options,
                                const std::vector<std::string>& comments);

}  // namespace onnxcl
