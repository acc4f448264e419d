#pragma once

#include <vector>

#include "frontend/lower/lowering_context.h"

// Reading a tensor between its elements.
namespace onnxcl::frontend {

// One element along one axis that contributes to a sample.
struct Tap {
  Expr index;
  // Empty means 1.
  Expr weight = {};
  // Where false the element counts as 0. Empty means that the index is clamped instead.
  Expr inside = {};
};
using Taps = std::vector<Tap>;

// The float type that arithmetic on `dtype` is done in.
DType RealType(DType dtype);
// Keys' cubic convolution kernel, at a distance that is not negative.
Expr CubicWeight(const Expr& distance, double coefficient);
// Around the position `below` + `fraction`.
Taps LinearTaps(const Expr& below, const Expr& fraction);
Taps CubicTaps(const Expr& below, const Expr& fraction, double coefficient);
// Makes the elements past either end of an axis count as 0.
Taps ZeroOutside(Taps taps, Dim extent);
// One tap for each coordinate.
std::vector<Taps> ExactTaps(Span<Expr> coordinates);
// The weighted sum over every combination of one tap from each axis of `x`.
Expr Interpolate(Value x, Span<Taps> axes);

}  // namespace onnxcl::frontend
