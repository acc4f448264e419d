#include "ops/reference/number.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "runtime/base/error.h"

namespace onnxcl::reference {
namespace {

using ir::ExprOp;

double MinWithNan(double a, double b) { return std::isnan(b) ? b : std::min(a, b); }
double MaxWithNan(double a, double b) { return std::isnan(b) ? b : std::max(a, b); }

// clang-format off
Number ApplyToReals(ExprOp op, double a, double b) {
  switch (op) {
    case ExprOp::kNeg: return Real(-a);
    case ExprOp::kAbs: return Real(std::fabs(a));
    case ExprOp::kFloor: return Real(std::floor(a));
    case ExprOp::kCeil: return Real(std::ceil(a));
    case ExprOp::kRound: return Real(std::nearbyint(a));
    case ExprOp::kSqrt: return Real(std::sqrt(a));
    case ExprOp::kExp: return Real(std::exp(a));
    case ExprOp::kExpm1: return Real(std::expm1(a));
    case ExprOp::kLog: return Real(std::log(a));
    case ExprOp::kLog1p: return Real(std::log1p(a));
    case ExprOp::kSin: return Real(std::sin(a));
    case ExprOp::kCos: return Real(std::cos(a));
    case ExprOp::kTan: return Real(std::tan(a));
    case ExprOp::kAsin: return Real(std::asin(a));
    case ExprOp::kAcos: return Real(std::acos(a));
    case ExprOp::kAtan: return Real(std::atan(a));
    case ExprOp::kSinh: return Real(std::sinh(a));
    case ExprOp::kCosh: return Real(std::cosh(a));
    case ExprOp::kTanh: return Real(std::tanh(a));
    case ExprOp::kAsinh: return Real(std::asinh(a));
    case ExprOp::kAcosh: return Real(std::acosh(a));
    case ExprOp::kAtanh: return Real(std::atanh(a));
    case ExprOp::kErf: return Real(std::erf(a));
    case ExprOp::kIsNan: return Integer(std::isnan(a));
    case ExprOp::kAdd: return Real(a + b);
    case ExprOp::kSub: return Real(a - b);
    case ExprOp::kMul: return Real(a * b);
    case ExprOp::kDiv: return Real(a / b);
    case ExprOp::kRem: return Real(std::fmod(a, b));
    case ExprOp::kPow: return Real(std::pow(a, b));
    case ExprOp::kMin: return Real(MinWithNan(a, b));
    case ExprOp::kMax: return Real(MaxWithNan(a, b));
    case ExprOp::kEqual: return Integer(a == b);
    case ExprOp::kLess: return Integer(a < b);
    case ExprOp::kLessEqual: return Integer(a <= b);
    default: Fail(ErrorKind::kInternal, ir::Name(op), " does not apply to floats");
  }
}
// clang-format on

// Integer arithmetic is done on the bits, where overflow wraps.
struct IntegerType {
  explicit IntegerType(DType dtype)
      : bits(Bits(dtype)), is_signed(IsSignedInteger(dtype)), is_bool(dtype == DType::kBool) {}

  bool IsNegative(uint64_t a) const { return is_signed && static_cast<int64_t>(a) < 0; }
  uint64_t Magnitude(uint64_t a) const { return IsNegative(a) ? -a : a; }
  bool Less(uint64_t a, uint64_t b) const {
    return IsNegative(a) == IsNegative(b) ? a < b : IsNegative(a);
  }
  uint64_t Quotient(uint64_t a, uint64_t b) const {
    const uint64_t quotient = b == 0 ? 0 : Magnitude(a) / Magnitude(b);
    return IsNegative(a) == IsNegative(b) ? quotient : -quotient;
  }
  uint64_t Power(uint64_t base, uint64_t exponent) const {
    if (IsNegative(exponent) && Magnitude(base) != 1) return 0;
    uint64_t power = 1;
    for (; exponent != 0; exponent >>= 1, base *= base) {
      if (exponent & 1) power *= base;
    }
    return power;
  }
  uint64_t ShiftRight(uint64_t a, uint64_t count) const {
    if (IsNegative(a)) return count >= bits ? ~uint64_t{0} : ~(~a >> count);
    return count >= bits ? 0 : a >> count;
  }

  uint64_t bits;
  bool is_signed;
  bool is_bool;
};

// clang-format off
uint64_t ApplyToIntegers(ExprOp op, const IntegerType& type, uint64_t a, uint64_t b) {
  switch (op) {
    case ExprOp::kNeg: return -a;
    case ExprOp::kAbs: return type.Magnitude(a);
    case ExprOp::kNot: return type.is_bool ? a ^ 1 : ~a;
    case ExprOp::kFloor:
    case ExprOp::kCeil:
    case ExprOp::kRound: return a;
    case ExprOp::kIsNan: return 0;
    case ExprOp::kAdd: return a + b;
    case ExprOp::kSub: return a - b;
    case ExprOp::kMul: return a * b;
    case ExprOp::kDiv: return type.Quotient(a, b);
    case ExprOp::kRem: return b == 0 ? 0 : a - type.Quotient(a, b) * b;
    case ExprOp::kPow: return type.Power(a, b);
    case ExprOp::kMin: return type.Less(a, b) ? a : b;
    case ExprOp::kMax: return type.Less(a, b) ? b : a;
    case ExprOp::kAnd: return a & b;
    case ExprOp::kOr: return a | b;
    case ExprOp::kXor: return a ^ b;
    case ExprOp::kShiftLeft: return b >= type.bits ? 0 : a << b;
    case ExprOp::kShiftRight: return type.ShiftRight(a, b);
    case ExprOp::kEqual: return a == b;
    case ExprOp::kLess: return type.Less(a, b);
    case ExprOp::kLessEqual: return !type.Less(b, a);
    default: Fail(ErrorKind::kInternal, ir::Name(op), " does not apply to integers");
  }
}

ExprOp OpOf(ir::Combine combine) {
  switch (combine) {
    case ir::Combine::kSum: return ExprOp::kAdd;
    case ir::Combine::kProduct: return ExprOp::kMul;
    case ir::Combine::kMin: return ExprOp::kMin;
    default: return ExprOp::kMax;
  }
}
// clang-format on

// Straight from the integer, since going through double would round twice.
template <typename Float>
double IntegerToFloat(int64_t value, DType from) {
  return from == DType::kUInt64 ? static_cast<Float>(static_cast<uint64_t>(value))
                                : static_cast<Float>(value);
}

}  // namespace

void Fit(DType dtype, absl::Span<Number> numbers) {
  if (dtype == DType::kFloat32) {
    for (Number& number : numbers) number.real = static_cast<float>(number.real);
  } else if (dtype == DType::kBool) {
    for (Number& number : numbers) number.integer = number.integer != 0 ? 1 : 0;
  } else if (IsInteger(dtype) && Bits(dtype) < 64) {
    const int64_t lowest = LowestInteger(dtype);
    const uint64_t mask = (uint64_t{1} << Bits(dtype)) - 1;
    for (Number& number : numbers) {
      const uint64_t above_lowest = (static_cast<uint64_t>(number.integer) - lowest) & mask;
      number.integer = lowest + static_cast<int64_t>(above_lowest);
    }
  }
}

Number Convert(Number number, DType from, DType to) {
  if (IsFloat(from)) {
    if (to == DType::kBool) return Integer(number.real != 0);
    if (!IsFloat(to)) return Integer(SaturateToInteger(number.real, to));
  } else if (IsFloat(to)) {
    return Real(to == DType::kFloat64 ? IntegerToFloat<double>(number.integer, from)
                                      : IntegerToFloat<float>(number.integer, from));
  }
  Fit(to, {&number, 1});
  return number;
}

void Apply(ExprOp op, DType dtype, const Number* a, const Number* b, absl::Span<Number> out) {
  if (IsFloat(dtype)) {
    for (size_t i = 0; i < out.size(); ++i) out[i] = ApplyToReals(op, a[i].real, b[i].real);
    return;
  }
  const IntegerType type(dtype);
  for (size_t i = 0; i < out.size(); ++i) {
    out[i].integer = static_cast<int64_t>(ApplyToIntegers(op, type, a[i].integer, b[i].integer));
  }
}

bool IsNan(Number number, DType dtype) { return IsFloat(dtype) && std::isnan(number.real); }

bool Less(Number a, Number b, DType dtype) {
  return IsFloat(dtype) ? a.real < b.real : IntegerType(dtype).Less(a.integer, b.integer);
}

Number Combine(ir::Combine combine, Number a, Number b, DType dtype) {
  if (combine == ir::Combine::kReplace) return b;
  Number result;
  Apply(OpOf(combine), dtype, &a, &b, {&result, 1});
  return result;
}

void Load(const Tensor& tensor, const int64_t* positions, absl::Span<Number> out) {
  if (tensor.dtype() == DType::kFloat32) {
    for (size_t i = 0; i < out.size(); ++i) {
      float value = 0;
      std::memcpy(&value, tensor.data() + positions[i] * sizeof(float), sizeof(float));
      out[i].real = value;
    }
  } else if (IsFloat(tensor.dtype())) {
    for (size_t i = 0; i < out.size(); ++i) out[i].real = tensor.GetDouble(positions[i]);
  } else {
    for (size_t i = 0; i < out.size(); ++i) out[i].integer = tensor.GetInt(positions[i]);
  }
}

Numbers LoadAll(const Tensor& tensor) {
  Numbers numbers(tensor.size());
  for (int64_t i = 0; i < tensor.size(); ++i) Load(tensor, &i, {&numbers[i], 1});
  return numbers;
}

void Store(Span<Number> numbers, DType from, Tensor& tensor, int64_t start) {
  const DType to = tensor.dtype();
  if (IsFloat(from) && to == DType::kFloat32) {
    for (const Number number : numbers) {
      const auto value = static_cast<float>(number.real);
      std::memcpy(tensor.mutable_data() + start++ * sizeof(float), &value, sizeof(float));
    }
  } else if (IsFloat(to)) {
    for (const Number number : numbers) tensor.SetDouble(start++, Convert(number, from, to).real);
  } else {
    for (const Number number : numbers) tensor.SetInt(start++, Convert(number, from, to).integer);
  }
}

}  // namespace onnxcl::reference
