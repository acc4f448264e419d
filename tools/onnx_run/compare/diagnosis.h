#pragma once

#include "tools/onnx_run/compare/layers.h"

namespace onnxcl::cli {

// Finds the cause of a failed comparison whose layers have been measured.
void Diagnose(const Analysis& analysis);

}  // namespace onnxcl::cli
