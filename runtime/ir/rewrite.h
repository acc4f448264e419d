#pragma once

#include <functional>

#include "runtime/ir/builder.h"

namespace onnxcl::ir {

// Offers each live node, operands first, to `rule`, which returns a replacement of the same shape
// or null. By then the node's inputs are the replaced ones, and Node::uses is exact throughout. The
// builder carries the node's origins. A replacement takes over the node's name, and the origins of
// the nodes that die with it.
void Rewrite(Graph& graph, const std::function<Value(Builder&, Value)>& rule);

}  // namespace onnxcl::ir
