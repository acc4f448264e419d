#pragma once

#include <vector>

#include "ops/codegen/formula.h"

namespace onnxcl::ops {

// Neighbouring axes of a domain that a kernel can treat as one.
struct Run {
  Axes axes;
  Dim extent;
  // The last axis, whose strides serve the whole run.
  int inner() const { return axes.back(); }
};

// The operands that a hook addresses by position, broadcast to its domain.
class IndexSpace {
 public:
  // `output` may be null.
  IndexSpace(const Formula& formula, const Operand* output, const Shape& domain);

  // Merges `axes` as far as every operand allows, and drops those of extent 1. An axis whose
  // coordinate the formula uses stays alone.
  std::vector<Run> Merge(const Axes& axes) const;

 private:
  Shape domain_;
  std::vector<Operand> operands_;
  std::vector<bool> has_coordinate_;
};

}  // namespace onnxcl::ops
