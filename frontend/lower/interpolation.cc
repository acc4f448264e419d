#include "frontend/lower/interpolation.h"

namespace onnxcl::frontend {
namespace {

Expr InterpolateFrom(Value x, Span<Taps> axes, std::vector<Expr> chosen) {
  if (chosen.size() == axes.size()) return ir::Fetch(x, std::move(chosen));
  Expr sum;
  for (const Tap& tap : axes[chosen.size()]) {
    chosen.push_back(tap.index);
    Expr term = InterpolateFrom(x, axes, chosen);
    chosen.pop_back();
    if (!tap.weight.empty()) term = Cast(term, tap.weight.dtype()) * tap.weight;
    if (!tap.inside.empty()) term = Select(tap.inside, term, Cast(Expr(0), term.dtype()));
    sum = sum.empty() ? term : sum + term;
  }
  return sum;
}

Expr CubicNear(const Expr& x, double a) { return ((a + 2) * x - (a + 3)) * x * x + 1; }
Expr CubicFar(const Expr& x, double a) { return ((a * x - 5 * a) * x + 8 * a) * x - 4 * a; }

}  // namespace

DType RealType(DType dtype) { return dtype == DType::kFloat64 ? dtype : DType::kFloat32; }

Expr CubicWeight(const Expr& distance, double coefficient) {
  return Select(distance <= 1, CubicNear(distance, coefficient),
                Select(distance < 2, CubicFar(distance, coefficient), 0));
}

Taps LinearTaps(const Expr& below, const Expr& fraction) {
  return {{below, 1 - fraction}, {below + 1, fraction}};
}

Taps CubicTaps(const Expr& below, const Expr& fraction, double coefficient) {
  return {{below - 1, CubicFar(fraction + 1, coefficient)},
          {below, CubicNear(fraction, coefficient)},
          {below + 1, CubicNear(1 - fraction, coefficient)},
          {below + 2, CubicFar(2 - fraction, coefficient)}};
}

Taps ZeroOutside(Taps taps, Dim extent) {
  for (Tap& tap : taps) tap.inside = (tap.index >= 0) & (tap.index < ir::Size(extent));
  return taps;
}

std::vector<Taps> ExactTaps(Span<Expr> coordinates) {
  std::vector<Taps> axes;
  for (const Expr& coordinate : coordinates) axes.push_back({Tap{coordinate}});
  return axes;
}

Expr Interpolate(Value x, Span<Taps> axes) { return InterpolateFrom(x, axes, {}); }

}  // namespace onnxcl::frontend
