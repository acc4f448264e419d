#pragma once

#include "runtime/base/options.h"
#include "runtime/ir/graph.h"

// The passes that Optimize runs, in its order; docs/passes.md describes each.
namespace onnxcl::passes {

void AppendInPlace(ir::Graph& graph);
void ExpandAppends(ir::Graph& graph);
void ShareDuplicates(ir::Graph& graph);
void Simplify(ir::Graph& graph);
void FoldQuantization(ir::Graph& graph);
void ExpandQuantization(ir::Graph& graph);
void RecognizeNorms(ir::Graph& graph);
void RecognizeAttention(ir::Graph& graph);
void NarrowToLastPosition(ir::Graph& graph);
void MergeMatMuls(ir::Graph& graph);
void FoldScales(ir::Graph& graph);
void GatherRearrangements(ir::Graph& graph);
// The passes above expect nodes without prologues and epilogues, Attention and Append aside.
void Fuse(ir::Graph& graph);
void ApplyPrecision(ir::Graph& graph, const ModelOptions& options);

}  // namespace onnxcl::passes
