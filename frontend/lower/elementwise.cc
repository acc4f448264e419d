#include <algorithm>
#include <cmath>
#include <limits>

#include "frontend/lower/common.h"
#include "frontend/lower/families.h"

namespace onnxcl::frontend {
namespace {

using ir::ExprOp;

template <ExprOp kOp>
void Unary(LoweringContext& c) {
  Value x = c.input(0);
  c.Output(c.builder.Map(x->dtype, Apply(kOp, {Read(x)})));
}

void Reciprocal(LoweringContext& c) {
  c.Output(c.builder.Map(c.input(0)->dtype, 1 / Read(c.input(0))));
}

void Sign(LoweringContext& c) {
  const Expr x = Read(c.input(0));
  c.Output(c.builder.Map(c.input(0)->dtype, Select(x > 0, 1, Select(x < 0, -1, x))));
}

void IsNan(LoweringContext& c) {
  Value x = c.input(0);
  c.Output(c.builder.Map(DType::kBool, x->shape, ir::IsNan(Read(x))));
}

void IsInf(LoweringContext& c) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Value x = c.input(0);
  Expr found = ir::IntConstant(DType::kBool, 0);
  if (c.node.Flag("detect_positive", true)) found = found | Equal(Read(x), kInfinity);
  if (c.node.Flag("detect_negative", true)) found = found | Equal(Read(x), -kInfinity);
  c.Output(c.builder.Map(DType::kBool, x->shape, found));
}

// Before opset 7, `axis` says where the second operand's axes start.
Expr SecondOperand(LoweringContext& c) {
  Value b = c.input(1);
  if (!c.node.Flag("broadcast") || !c.node.Has("axis")) return Read(b);
  const int rank = c.input(0)->rank();
  const int trailing = rank - ir::NormalizeAxis(c.node.Int("axis"), rank) - b->rank();
  Shape shape = b->shape;
  shape.insert(shape.end(), std::max(trailing, 0), 1);
  return Read(c.builder.Reshape(b, std::move(shape)));
}

template <ExprOp kOp>
void Binary(LoweringContext& c) {
  Value a = c.input(0);
  const Expr result = Apply(kOp, {Read(a), SecondOperand(c)});
  c.Output(c.builder.Map(result.dtype() == DType::kBool ? DType::kBool : a->dtype, result));
}

template <ExprOp kOp>
void SwappedComparison(LoweringContext& c) {
  c.Output(c.builder.Map(DType::kBool, Apply(kOp, {SecondOperand(c), Read(c.input(0))})));
}

// Whether float32 holds every element exactly, as far as is known before running.
bool FitsFloat(Value integers) {
  const auto* constant = integers->As<ir::ConstantOp>();
  if (constant == nullptr) return Bits(integers->dtype) <= 16;
  return std::ranges::all_of(constant->tensor.ToDoubles(),
                             [](double value) { return std::abs(value) <= 0x1p24; });
}

void Power(LoweringContext& c) {
  const Expr base = Read(c.input(0));
  const Expr exponent = SecondOperand(c);
  Expr power = Pow(base, Cast(exponent, base.dtype()));
  if (IsInteger(base.dtype()) && IsFloat(exponent.dtype())) {
    // Whole exponents stay exact.
    const Expr inexact = Cast(Pow(Cast(base, exponent.dtype()), exponent), base.dtype());
    power = Select(Equal(exponent, Floor(exponent)), power, inexact);
  } else if (IsFloat(base.dtype()) && IsInteger(exponent.dtype()) && !FitsFloat(c.input(1))) {
    // A large odd exponent becomes an even float, which loses the sign.
    power = Select((base < 0) & Equal(exponent & 1, 1), -Abs(power), power);
  }
  c.Output(c.builder.Map(c.input(0)->dtype, power));
}

void Mod(LoweringContext& c) {
  const Expr divisor = Read(c.input(1));
  Expr rest = Read(c.input(0)) % divisor;
  if (!c.node.Flag("fmod")) {
    rest = Select(Not(Equal(rest, 0)) & ((rest < 0) ^ (divisor < 0)), rest + divisor, rest);
    // A zero has the divisor's sign too.
    if (IsFloat(rest.dtype())) rest = Select(divisor < 0, -Abs(rest), Abs(rest));
  }
  c.Output(c.builder.Map(c.input(0)->dtype, rest));
}

void BitShift(LoweringContext& c) {
  c.node.String("direction") == "LEFT" ? Binary<ExprOp::kShiftLeft>(c)
                                       : Binary<ExprOp::kShiftRight>(c);
}

Value CombineInputs(LoweringContext& c, ExprOp op, DType dtype) {
  Value result = c.input(0);
  for (int i = 1; i < c.input_count(); ++i) {
    result = c.builder.Map(dtype, Apply(op, {Read(result), Read(c.input(i))}));
  }
  return result;
}

template <ExprOp kOp>
void Variadic(LoweringContext& c) {
  c.Output(CombineInputs(c, kOp, c.input(0)->dtype));
}

void Mean(LoweringContext& c) {
  const DType dtype = c.input(0)->dtype;
  Value sum = CombineInputs(c, ExprOp::kAdd, ComputeType(dtype));
  c.Output(c.builder.Map(dtype, Read(sum) / c.input_count()));
}

void Where(LoweringContext& c) {
  c.Output(c.builder.Map(c.input(1)->dtype,
                         Select(Read(c.input(0)), Read(c.input(1)), Read(c.input(2)))));
}

void Clip(LoweringContext& c) {
  Expr x = Read(c.input(0));
  if (c.node.Has("min")) x = Max(x, c.node.Float("min"));
  if (c.has_input(1)) x = Max(x, ReadScalar(c.builder, c.input(1)));
  if (c.node.Has("max")) x = Min(x, c.node.Float("max"));
  if (c.has_input(2)) x = Min(x, ReadScalar(c.builder, c.input(2)));
  c.Output(c.builder.Map(c.input(0)->dtype, x));
}

void BiasAdd(LoweringContext& c) {
  c.Output(
      c.builder.Map(c.input(0)->dtype, Read(c.input(0)) + Read(c.input(1)) + Read(c.input(2))));
}

}  // namespace

OpRows ElementwiseOps() {
  constexpr std::string_view kOldBroadcast = "axis broadcast";
  return {
      Device("Abs", 1, Unary<ExprOp::kAbs>),
      Device("Acos", 7, Unary<ExprOp::kAcos>),
      Device("Acosh", 9, Unary<ExprOp::kAcosh>),
      Device("Asin", 7, Unary<ExprOp::kAsin>),
      Device("Asinh", 9, Unary<ExprOp::kAsinh>),
      Device("Atan", 7, Unary<ExprOp::kAtan>),
      Device("Atanh", 9, Unary<ExprOp::kAtanh>),
      Device("BitwiseNot", 18, Unary<ExprOp::kNot>),
      Device("Ceil", 1, Unary<ExprOp::kCeil>),
      Device("Cos", 7, Unary<ExprOp::kCos>),
      Device("Cosh", 9, Unary<ExprOp::kCosh>),
      Device("Erf", 9, Unary<ExprOp::kErf>),
      Device("Exp", 1, Unary<ExprOp::kExp>),
      Device("Expm1", 29, Unary<ExprOp::kExpm1>),
      Device("Floor", 1, Unary<ExprOp::kFloor>),
      Device("Log", 1, Unary<ExprOp::kLog>),
      Device("Log1p", 29, Unary<ExprOp::kLog1p>),
      Device("Neg", 1, Unary<ExprOp::kNeg>),
      Device("Not", 1, Unary<ExprOp::kNot>),
      Device("Round", 11, Unary<ExprOp::kRound>),
      Device("Sin", 7, Unary<ExprOp::kSin>),
      Device("Sinh", 9, Unary<ExprOp::kSinh>),
      Device("Sqrt", 1, Unary<ExprOp::kSqrt>),
      Device("Tan", 7, Unary<ExprOp::kTan>),
      Device("Tanh", 1, Unary<ExprOp::kTanh>),
      Device("Reciprocal", 1, Reciprocal),
      Device("Sign", 9, Sign),
      Device("IsNaN", 9, IsNan),
      Device("IsInf", 10, IsInf, "detect_negative detect_positive"),

      Device("Add", 1, Binary<ExprOp::kAdd>, kOldBroadcast).Inputs(2),
      Device("Sub", 1, Binary<ExprOp::kSub>, kOldBroadcast).Inputs(2),
      Device("Mul", 1, Binary<ExprOp::kMul>, kOldBroadcast).Inputs(2),
      Device("Div", 1, Binary<ExprOp::kDiv>, kOldBroadcast).Inputs(2),
      Device("And", 1, Binary<ExprOp::kAnd>, kOldBroadcast).Inputs(2),
      Device("Or", 1, Binary<ExprOp::kOr>, kOldBroadcast).Inputs(2),
      Device("Xor", 1, Binary<ExprOp::kXor>, kOldBroadcast).Inputs(2),
      Device("BitwiseAnd", 18, Binary<ExprOp::kAnd>).Inputs(2),
      Device("BitwiseOr", 18, Binary<ExprOp::kOr>).Inputs(2),
      Device("BitwiseXor", 18, Binary<ExprOp::kXor>).Inputs(2),
      Device("Equal", 1, Binary<ExprOp::kEqual>, kOldBroadcast).Inputs(2).WithStrings(),
      Device("Less", 1, Binary<ExprOp::kLess>, kOldBroadcast).Inputs(2),
      Device("LessOrEqual", 12, Binary<ExprOp::kLessEqual>).Inputs(2),
      Device("Greater", 1, SwappedComparison<ExprOp::kLess>, kOldBroadcast).Inputs(2),
      Device("GreaterOrEqual", 12, SwappedComparison<ExprOp::kLessEqual>).Inputs(2),
      Device("Pow", 1, Power, kOldBroadcast).Inputs(2),
      Device("Mod", 10, Mod, "fmod").Inputs(2),
      Device("BitShift", 11, BitShift, "direction=LEFT|RIGHT").Inputs(2),

      Device("Sum", 1, Variadic<ExprOp::kAdd>).Inputs(kAnyNumber),
      Device("Min", 1, Variadic<ExprOp::kMin>).Inputs(kAnyNumber),
      Device("Max", 1, Variadic<ExprOp::kMax>).Inputs(kAnyNumber),
      Device("Mean", 1, Mean).Inputs(kAnyNumber),
      Device("Where", 9, Where).Inputs(3).WithStrings(),
      Device("Clip", 1, Clip, "min max").Inputs(3),
      Device("BiasAdd", 1, BiasAdd).Inputs(3).In(kMicrosoftDomain),
  };
}

}  // namespace onnxcl::frontend
