#pragma once

#include <unordered_set>
#include <vector>

#include "runtime/ir/graph.h"

// OpenCL lets division and square roots be a few ulp off. That matters only for *decisive* values:
// those that are later rounded or compared, and so become an index, a count or a quantized level.
namespace onnxcl::ops {

// By id, whether a node's result may be decisive. Outputs are, as another graph may read them.
std::vector<bool> FindDecisiveNodes(ir::Graph& graph);

// The decisive float32 divisions and square roots of a formula.
std::unordered_set<const ir::ExprNode*> DecisiveDivisions(const ir::Expr& root,
                                                          bool is_root_decisive);

}  // namespace onnxcl::ops
