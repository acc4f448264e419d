#pragma once

#include <vector>

#include "runtime/ir/graph.h"

// Which values later operations are touchy about, judged from the operations alone and found by
// walking back from them. Results are indexed by id.
namespace onnxcl::passes {

// Values that float16 storage would harm far more than by its rounding: what becomes an index, an
// integer, an angle or a rank, the scores of a Softmax, and tiny values that a logarithm or a
// division enlarges.
std::vector<bool> FindSensitiveValues(const ir::Graph& graph, Span<ir::Value> schedule);

// Nodes whose own sums become an index, a wide integer or an angle, and so need full-width factors.
std::vector<bool> FindWideSums(const ir::Graph& graph, Span<ir::Value> schedule);

// Nodes whose own sums must be exact where plain arithmetic makes them so: a comparison, a floor, a
// division, a root or a logarithm would turn noise around a zero or a count into another answer.
std::vector<bool> FindExactSums(const ir::Graph& graph, Span<ir::Value> schedule);

}  // namespace onnxcl::passes
