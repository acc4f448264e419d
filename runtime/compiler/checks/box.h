#pragma once

#include <vector>

#include "runtime/planner/planner.h"

// Parts of a node's result that the host can work out quickly, and what they need of its operands.
// All sizes are those that the graph is being compiled for.
namespace onnxcl::compiler {

// A block of a tensor's elements.
struct Box {
  static Box Whole(const Shape& shape);

  int64_t size() const { return ElementCount(extents); }

  Extents origin;
  Extents extents;
};

// What `box` covers of an operand that is broadcast to the box's tensor.
Box Following(const Box& box, const Shape& operand);

// A site's primitive, cut down so that it gives one box of its result.
struct Crop {
  // `wanted` grows along the axes that the primitive cannot be cut along.
  Crop(const planner::Site& site, Box wanted);

  // About how many steps the host needs for it.
  int64_t Cost() const;

  Box result;
  ir::Op op;
  // For the primitive's own operands.
  std::vector<Box> operands;
  // Of the prologue.
  Box domain;
  // The multiplications for each element.
  int64_t depth = 0;
};

// The whole result if it is cheap; else its first and last corners, and some places between.
std::vector<Box> SampleBoxes(const planner::Site& site);

}  // namespace onnxcl::compiler
