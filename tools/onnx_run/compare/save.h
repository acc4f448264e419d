#pragma once

#include <vector>

#include "tools/onnx_run/compare/reference.h"

namespace onnxcl::cli {

// Writes the folder that --save names, for `onnx-run test`.
void SaveReference(const Session& session, const std::vector<Inputs>& sets, Reference& reference,
                   const Comparison& comparison, const Arguments& arguments);

}  // namespace onnxcl::cli
