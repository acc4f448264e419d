#pragma once

#include "runtime/ir/graph.h"

// Lets each Attention read fewer keys and values. Both expect nodes without epilogues.
namespace onnxcl::passes {

// Gives long attentions with a mask the range of keys that the mask leaves visible.
void FindVisibleRanges(ir::Graph& graph);
// Where keys and values are repeated for a group of query heads, broadcasts them instead.
void ShareKeyHeads(ir::Graph& graph);

}  // namespace onnxcl::passes
