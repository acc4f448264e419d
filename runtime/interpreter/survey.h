#pragma once

#include <vector>

#include "runtime/interpreter/segment.h"

namespace onnxcl::interpreter {

// What lowering tells of a model before it has inputs, from the types and shapes that it declares.
// It is lowered for a few made-up sizes; nothing is planned or run.

// The nodes refused at load, and those that lowering refuses for their inputs. A node whose inputs
// can be neither worked out nor read from a declared output passes.
std::vector<UnsupportedNode> FindUnsupported(const Environment& environment);

// The outputs, with the ranks and unnamed extents that they leave out filled in where every trial
// agrees: as a size, or as the name of an input's extent.
std::vector<ValueInfo> InferOutputs(const Environment& environment);

}  // namespace onnxcl::interpreter
