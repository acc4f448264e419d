#pragma once

#include <vector>

#include "frontend/source_graph.h"
#include "runtime/base/options.h"

namespace onnxcl::frontend {

// Throws on a damaged model. Unsupported nodes are listed in its info instead.
SourceModel ImportModel(const ModelSource& source, const Limits& limits);

// The steps of ImportModel that do not see Protobuf.

// Sets the node's row. Gives the reason if it is unsupported, else an empty string.
std::string ChooseRow(SourceNode& node, std::string_view domain);
// Adds the nodes of a scheduled graph from which more outputs are read than their rows give.
void ListUnsupportedOutputs(const SourceGraph& graph, std::vector<UnsupportedNode>& list);
// The value of a Constant node.
Tensor ConstantValue(const SourceNode& node);
// Replaces each slot by the one that `same_as` leads to, sorts the nodes, drops those that nothing
// needs, and works out captures and last reads.
void Schedule(SourceModel& model, std::vector<Slot> same_as);
void FindIndexBounds(SourceModel& model);

}  // namespace onnxcl::frontend
