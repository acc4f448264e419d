#pragma once

#include <string>
#include <vector>

#include "frontend/lower/lowering_context.h"

// Where each element of a Resize comes from. Positions are ratios of integers, so the choice of
// element does not depend on how a device rounds its divisions.
namespace onnxcl::frontend {

struct Ratio {
  Dim numerator;
  Dim denominator;
};

struct ResizedAxis {
  int axis;
  Dim from;
  Dim to;
  // Of the output to the input. It need not be `to` / `from`.
  Ratio scale;
};

// The position (coordinate * step + start) / divisor in the input, which is above -1.
struct SourceLine {
  Dim step;
  Dim start;
  Dim divisor;
};

// The axes that a Resize or Upsample node names, in its order.
std::vector<ResizedAxis> ReadResizedAxes(LoweringContext& context);
// For every coordinate_transformation_mode but tf_crop_and_resize.
SourceLine SourceOf(const ResizedAxis& axis, const std::string& transformation);

// The int32 index that `nearest_mode` picks; it may lie just outside the input.
Expr NearestIndex(const Expr& coordinate, Dim extent, SourceLine line,
                  const std::string& nearest_mode);

struct SourcePosition {
  Expr below;
  Expr fraction;
};
SourcePosition SplitPosition(const Expr& coordinate, Dim extent, SourceLine line, DType real);

}  // namespace onnxcl::frontend
