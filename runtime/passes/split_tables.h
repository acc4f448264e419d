#pragma once

#include "runtime/ir/graph.h"

namespace onnxcl::passes {

// Cuts constants of over `most_bytes` along their first axis, where a lookup or a product reads
// them. For a graph that no other pass has seen.
void SplitLargeTables(ir::Graph& graph, int64_t most_bytes);

}  // namespace onnxcl::passes
