#pragma once

#include "runtime/ir/graph.h"

namespace onnxcl::ir {

// Throws kInternal, naming the node, if the graph breaks a rule that the Builder would have kept.
// Passes edit nodes in place, past the Builder. Records no guard.
void Verify(Graph& graph);

}  // namespace onnxcl::ir
