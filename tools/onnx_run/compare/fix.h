#pragma once

#include <vector>

#include "tools/onnx_run/compare/reference.h"

namespace onnxcl::cli {

// Refuses a --fix that cannot work, or would overwrite something else, before any time is spent.
void CheckFixArguments(const Arguments& arguments);

// Searches for nodes to keep in float32 so that all sets meet the comparison's bounds, writes the
// file and fills in `comparison.fix`. Returns the options found, or those of float32 if none do.
ModelOptions FixPrecision(const Session& session, const std::vector<Inputs>& sets,
                          const Reference& reference, const Arguments& arguments,
                          Comparison& comparison);

}  // namespace onnxcl::cli
