#pragma once

#include <optional>

#include "runtime/ir/graph.h"

namespace onnxcl::ir {

// The number that every element of `x` is, where that shows without reading a large tensor.
std::optional<double> UniformNumber(const Node& x);

}  // namespace onnxcl::ir
