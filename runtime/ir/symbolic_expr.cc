#include "runtime/ir/symbolic_expr.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace onnxcl::ir {
namespace {

// Exporters compute sizes such as floor(height * 0.5) in floats. While the denominator is a power
// of two and the numerator is small, that arithmetic is exact, and a fraction can follow it.
struct Fraction {
  Dim numerator;
  int64_t denominator = 1;
};
using Number = std::optional<Fraction>;

constexpr int64_t kLargestDenominator = 1 << 10;
constexpr int64_t kLargestExactFloat = 1 << 24;

Number FromFloat(double value) {
  for (int64_t denominator = 1; denominator <= kLargestDenominator; denominator *= 2) {
    const double scaled = value * static_cast<double>(denominator);
    if (std::fabs(scaled) < kLargestExactFloat && scaled == std::floor(scaled)) {
      return Fraction{static_cast<int64_t>(scaled), denominator};
    }
  }
  return std::nullopt;
}

Fraction FromBool(bool value) { return {value ? 1 : 0}; }

Dim Truncated(Dim a, Dim b) { return (a < 0) == (b < 0) ? a / b : CeilDiv(a, b); }

// Past its type's exact range a number would wrap or round, which Dim does not do.
bool Fits(const Fraction& x, DType dtype) {
  if (IsFloat(dtype)) {
    return x.denominator <= kLargestDenominator && x.numerator < kLargestExactFloat &&
           x.numerator > -kLargestExactFloat;
  }
  if (dtype == DType::kBool) return true;
  constexpr int64_t kSafe = int64_t{1} << 62;
  return x.numerator >= std::max(LowestInteger(dtype), -kSafe) &&
         x.numerator <= std::min(HighestInteger(dtype), kSafe);
}

Number Divide(const ExprNode& node, const Fraction& a, const Fraction& b) {
  if (b.numerator == 0) return std::nullopt;
  if (!IsFloat(node.dtype)) return Fraction{Truncated(a.numerator, b.numerator)};
  const int64_t divisor = b.numerator.hint();
  if (!b.numerator.is_constant() || divisor < 0 || divisor > kLargestDenominator ||
      (divisor & (divisor - 1)) != 0) {
    return std::nullopt;
  }
  return Fraction{a.numerator * b.denominator, a.denominator * divisor};
}

Number Arithmetic(const ExprNode& node, const Fraction& a, const Fraction& b) {
  const int64_t common = std::max(a.denominator, b.denominator);
  const Dim x = a.numerator * (common / a.denominator);
  const Dim y = b.numerator * (common / b.denominator);
  const bool logical = node.dtype == DType::kBool;
  switch (node.op) {
    case ExprOp::kNeg:
      return Fraction{-x, common};
    case ExprOp::kAbs:
      return Fraction{x < 0 ? -x : x, common};
    case ExprOp::kFloor:
      return Fraction{x / common};
    case ExprOp::kCeil:
      return Fraction{CeilDiv(x, common)};
    case ExprOp::kCast:
      if (logical) return FromBool(x != 0);
      return IsFloat(node.dtype) || common == 1 ? a : Fraction{Truncated(x, common)};
    case ExprOp::kAdd:
      return Fraction{x + y, common};
    case ExprOp::kSub:
      return Fraction{x - y, common};
    case ExprOp::kMul:
      return Fraction{a.numerator * b.numerator, a.denominator * b.denominator};
    case ExprOp::kDiv:
      return Divide(node, a, b);
    case ExprOp::kRem:
      return y == 0 ? Number() : Fraction{x - Truncated(x, y) * y, common};
    case ExprOp::kMin:
      return y < x ? b : a;
    case ExprOp::kMax:
      return x < y ? b : a;
    case ExprOp::kEqual:
      return FromBool(x == y);
    case ExprOp::kLess:
      return FromBool(x < y);
    case ExprOp::kLessEqual:
      return FromBool(x <= y);
    case ExprOp::kNot:
      return logical ? FromBool(x == 0) : Number();
    case ExprOp::kAnd:
      return logical ? FromBool(x != 0 && y != 0) : Number();
    case ExprOp::kOr:
      return logical ? FromBool(x != 0 || y != 0) : Number();
    case ExprOp::kXor:
      return logical ? FromBool((x != 0) != (y != 0)) : Number();
    default:
      return std::nullopt;
  }
}

class Interpreter {
 public:
  Interpreter(const Node& map, Span<int64_t> coordinates, const SymbolicReader& read)
      : map_(map), coordinates_(coordinates), read_(read) {}

  // Lazy, so that the untaken side of a select records no guards.
  Number Evaluate(const Expr& x) {
    if (const auto known = values_.find(x.get()); known != values_.end()) return known->second;
    if (nesting_ == kDeepestFormula) return std::nullopt;
    ++nesting_;
    const Number result = Compute(*x.get());
    --nesting_;
    return values_[x.get()] = result;
  }

 private:
  Number Compute(const ExprNode& node) {
    switch (node.op) {
      case ExprOp::kConstant:
        if (IsFloat(node.dtype)) return FromFloat(node.real);
        return node.dtype == DType::kUInt64 && node.integer < 0 ? Number() : Fraction{node.integer};
      case ExprOp::kSize:
        return Fraction{node.size};
      case ExprOp::kCoordinate:
        return Fraction{coordinates_[node.index]};
      case ExprOp::kRead:
      case ExprOp::kFetch:
        return Access(node);
      case ExprOp::kResult:
        return std::nullopt;
      default:
        break;
    }
    const Number a = Evaluate(node.operands.front());
    if (!a) return std::nullopt;
    if (node.op == ExprOp::kSelect) return Evaluate(node.operands[a->numerator != 0 ? 1 : 2]);
    const Number b = Evaluate(node.operands.back());
    if (!b) return std::nullopt;
    if (node.op == ExprOp::kCheck) return a->numerator != 0 ? b : Number();
    const Number result = Arithmetic(node, *a, *b);
    return result && Fits(*result, node.dtype) ? result : Number();
  }

  Number Access(const ExprNode& node) {
    const Node& input = *map_.inputs[node.index];
    int64_t position = 0;
    for (int axis = 0; axis < input.rank(); ++axis) {
      const Number at = node.op == ExprOp::kFetch
                            ? Evaluate(node.operands[axis])
                            : Fraction{coordinates_[map_.rank() - input.rank() + axis]};
      if (!at) return std::nullopt;
      const int64_t extent = input.shape[axis].Pin();
      position = position * extent + std::clamp<int64_t>(at->numerator.Pin(), 0, extent - 1);
    }
    if (const auto* constant = input.As<ConstantOp>()) {
      return Compute(*ElementConstant(constant->tensor, position).get());
    }
    // Fractions do not survive as tensors, so a float Map is evaluated in place.
    if (IsFloat(input.dtype) && Bits(input.dtype) >= 32 && input.Is<MapOp>() &&
        SameShape(input.shape, map_.shape) && node.op == ExprOp::kRead && depth_ < kDeepest) {
      Interpreter inner(input, coordinates_, read_);
      inner.depth_ = depth_ + 1;
      inner.nesting_ = nesting_;
      return inner.Evaluate(input.As<MapOp>()->expr);
    }
    const std::optional<Dim> element = read_(map_.inputs[node.index], position);
    return element ? Fraction{*element} : Number();
  }

  static constexpr int kDeepest = 6;
  // Deeper formulas are no shape arithmetic, and would need a large stack.
  static constexpr int kDeepestFormula = 48;

  const Node& map_;
  Span<int64_t> coordinates_;
  const SymbolicReader& read_;
  int depth_ = 0;
  int nesting_ = 0;
  std::unordered_map<const ExprNode*, Number> values_;
};

}  // namespace

std::optional<Dim> EvaluateSymbolically(const Node& map, Span<int64_t> coordinates,
                                        const SymbolicReader& read) {
  if (IsNarrowFloat(map.dtype) || IsPacked(map.dtype)) return std::nullopt;
  const Number result = Interpreter(map, coordinates, read).Evaluate(map.As<MapOp>()->expr);
  if (!result || !result->numerator.IsMultipleOf(result->denominator)) return std::nullopt;
  return result->numerator / result->denominator;
}

}  // namespace onnxcl::ir
