#pragma once

#include <string>
#include <vector>

#include "runtime/base/options.h"
#include "runtime/ir/graph.h"

namespace onnxcl::passes {

// The names that ModelOptions::disabled_passes accepts besides "all", in running order.
std::vector<std::string> PassNames();
// Throws on a name that is neither a pass nor "all".
void CheckPassNames(const std::vector<std::string>& names);

// Rewrites the graph into fewer, larger nodes. Inputs and outputs keep their types and shapes, and
// whichever passes are disabled, no Quantize or Dequantize node remains.
void Optimize(ir::Graph& graph, const ModelOptions& options);

}  // namespace onnxcl::passes
