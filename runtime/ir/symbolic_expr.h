#pragma once

#include <functional>
#include <optional>

#include "runtime/ir/graph.h"

namespace onnxcl::ir {

// An element of a Map's input, by row-major position; empty if it is not known.
using SymbolicReader = std::function<std::optional<Dim>(Value input, int64_t position)>;

// The element of a Map at `coordinates`, if it is a whole number that Dim arithmetic gives exactly.
// Comparisons and gather indices record guards.
std::optional<Dim> EvaluateSymbolically(const Node& map, Span<int64_t> coordinates,
                                        const SymbolicReader& read);

}  // namespace onnxcl::ir
