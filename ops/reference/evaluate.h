#pragma once

#include <vector>

#include "runtime/ir/graph.h"

// The plain reference for every primitive: the constant folder, and the oracle for kernels.
namespace onnxcl::reference {

// An ir::Evaluator. Takes one host tensor for each of the node's inputs; the result may share
// memory with them.
Tensor Evaluate(const ir::Node& node, Span<Tensor> inputs, Span<int64_t> dims);

std::vector<Tensor> EvaluateGraph(ir::Graph& graph, Span<Tensor> inputs, Span<int64_t> dims);

// As EvaluateGraph, for what Graph::Schedule returned. Only reads, so threads may share a graph.
std::vector<Tensor> EvaluateSchedule(const ir::Graph& graph, Span<ir::Value> schedule,
                                     Span<Tensor> inputs, Span<int64_t> dims);

}  // namespace onnxcl::reference
