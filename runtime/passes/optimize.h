#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/options.h"
#include "runtime/ir/graph.h"

namespace onnxcl::passes {

// The names that ModelOptions::disabled_passes accepts besides "all", in running order.
std::vector<std::string> PassNames();
// Throws on a name that is neither a pass nor "all".
void CheckPassNames(const std::vector<std::string>& names);

// Sees the graph as it arrives, under the name "lowering", and then after each pass that runs.
using PassObserver = std::function<void(std::string_view pass, ir::Graph& graph)>;

// Rewrites the graph into fewer, larger nodes. Inputs and outputs keep their types and shapes, and
// whichever passes are disabled, no Quantize or Dequantize node remains. With
// ONNXCL_VERIFY_IR in the environment, ir::Verify checks the graph after each pass.
void Optimize(ir::Graph& graph, const ModelOptions& options, const PassObserver& observer = {});

}  // namespace onnxcl::passes
