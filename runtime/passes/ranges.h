#pragma once

#include <vector>

#include "runtime/ir/graph.h"

// Which values float16 would harm, judged from the operations alone. Results are indexed by id.
namespace onnxcl::passes {

// Those likely to exceed its range: sums, squares, exponentials, masks and converted integers.
// A product inherits that from its operands, unless `products_fit`.
std::vector<bool> FindLargeValues(const ir::Graph& graph, Span<ir::Value> schedule,
                                  bool products_fit);

// Whether a formula is a few additions, multiplications and clamps of halves, none of which can
// overflow unless its value comes close to that too.
bool SuitsHalfArithmetic(const ir::Expr& formula);

}  // namespace onnxcl::passes
