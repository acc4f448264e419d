#include "runtime/ir/expr.h"

#include <algorithm>
#include <array>
#include <iterator>

#include "runtime/base/error.h"
#include "runtime/base/narrow_float.h"
#include "runtime/ir/graph.h"

namespace onnxcl::ir {
namespace {

bool IsComparison(ExprOp op) { return op >= ExprOp::kEqual && op <= ExprOp::kLessEqual; }
bool NeedsFloat(ExprOp op) { return op >= ExprOp::kSqrt && op <= ExprOp::kErf; }

bool NeedsBits(ExprOp op) {
  return op == ExprOp::kNot || (op >= ExprOp::kAnd && op <= ExprOp::kShiftRight);
}

Expr CastConstant(const ExprNode& constant, DType dtype) {
  Tensor converted(dtype, {});
  if (IsFloat(constant.dtype)) {
    converted.SetDouble(0, constant.real);
  } else if (constant.dtype == DType::kUInt64 && IsFloat(dtype)) {
    converted.SetDouble(0, static_cast<double>(static_cast<uint64_t>(constant.integer)));
  } else {
    converted.SetInt(0, constant.integer);
  }
  ExprNode node = *ElementConstant(converted).get();
  node.from_model = constant.from_model;
  return Expr(std::move(node));
}

// Gives a type to a formula made only of C++ numbers.
Expr Typed(const Expr& x, DType dtype) {
  if (!x->untyped) return x;
  if (x->op == ExprOp::kConstant) return CastConstant(*x.get(), dtype);
  std::vector<Expr> operands;
  for (const Expr& operand : x->operands) operands.push_back(Typed(operand, dtype));
  return Apply(x->op, std::move(operands));
}

Expr SimplifyPower(const Expr& base, std::optional<double> exponent) {
  if (exponent == 1) return base;
  if (exponent == 2) return base * base;
  if (exponent == 3) return base * base * base;
  if (exponent == 0.5) return Sqrt(base);
  return {};
}

// Empty if nothing simpler is known.
Expr Simplify(ExprOp op, const std::vector<Expr>& operands) {
  const Expr& a = operands.front();
  const Expr& b = operands.back();
  const std::optional<double> left = ConstantValue(a);
  const std::optional<double> right = ConstantValue(b);
  const bool is_float = IsFloat(b.dtype());
  switch (op) {
    case ExprOp::kFloor:
    case ExprOp::kCeil:
    case ExprOp::kRound:
      return is_float ? Expr() : a;
    case ExprOp::kIsNan:
      return is_float ? Expr() : IntConstant(DType::kBool, 0);
    case ExprOp::kAdd:
      if (is_float) return {};  // -0 + 0 is 0.
      return left == 0 ? b : right == 0 ? a : Expr();
    case ExprOp::kSub:
      return right == 0 ? a : Expr();
    case ExprOp::kMul:
      return left == 1 ? b : right == 1 ? a : Expr();
    case ExprOp::kDiv:
      return right == 1 ? a : Expr();
    case ExprOp::kPow:
      return SimplifyPower(a, right);
    case ExprOp::kSelect:
      return left ? operands[*left != 0 ? 1 : 2] : Expr();
    case ExprOp::kCheck:
      return left == 1 ? b : Expr();
    default:
      return {};
  }
}

// Keeps the low bits that a packed type holds.
Expr WrapToPacked(const Expr& x, DType dtype) {
  const Expr wide = IsFloat(x.dtype()) ? Cast(x, DType::kInt32) : x;
  const Expr low = Cast(wide, ComputeType(dtype)) & ((1 << Bits(dtype)) - 1);
  const int sign = 1 << (Bits(dtype) - 1);
  return IsSignedInteger(dtype) ? (low ^ sign) - sign : low;
}

// Frees a node, and then the operands that die with it, without recursion: a sum over thousands of
// taps is a chain that deep.
void Release(ExprNode* node) {
  thread_local std::vector<Expr>* orphans = nullptr;
  std::vector<Expr> operands = std::move(node->operands);
  delete node;
  if (orphans != nullptr) {
    std::ranges::move(operands, std::back_inserter(*orphans));
    return;
  }
  orphans = &operands;
  while (!operands.empty()) {
    const Expr last = std::move(operands.back());
    operands.pop_back();
  }
  orphans = nullptr;
}

}  // namespace

const char* Name(ExprOp op) {
  static constexpr std::array<const char*, static_cast<int>(ExprOp::kCheck) + 1> kNames = {
      "constant",   "size",   "coordinate", "result", "read",       "fetch",       "neg",   "abs",
      "not",        "floor",  "ceil",       "rint",   "sqrt",       "exp",         "expm1", "log",
      "log1p",      "sin",    "cos",        "tan",    "asin",       "acos",        "atan",  "sinh",
      "cosh",       "tanh",   "asinh",      "acosh",  "atanh",      "erf",         "isnan", "cast",
      "narrow",     "add",    "sub",        "mul",    "div",        "rem",         "pow",   "min",
      "max",        "and",    "or",         "xor",    "shift_left", "shift_right", "equal", "less",
      "less_equal", "select", "check"};
  return kNames[static_cast<int>(op)];
}

Expr::Expr(ExprNode node) : node_(new ExprNode(std::move(node)), Release) {}

DType Expr::dtype() const { return node_->dtype; }

Expr Expr::Literal(double value) {
  return Expr({.op = ExprOp::kConstant, .dtype = DType::kFloat32, .real = value, .untyped = true});
}

Expr Expr::Literal(int64_t value) {
  return Expr({.op = ExprOp::kConstant, .dtype = DType::kInt64, .integer = value, .untyped = true});
}

Expr FloatConstant(DType dtype, double value) { return Typed(value, ComputeType(dtype)); }
Expr IntConstant(DType dtype, int64_t value) { return Typed(value, ComputeType(dtype)); }

Expr ElementConstant(const Tensor& tensor, int64_t index) {
  ExprNode node{.op = ExprOp::kConstant, .dtype = ComputeType(tensor.dtype()), .from_model = true};
  if (IsFloat(tensor.dtype())) {
    node.real = tensor.GetDouble(index);
  } else {
    node.integer = tensor.GetInt(index);
  }
  return Expr(std::move(node));
}

Expr Size(Dim dim, DType dtype) {
  if (dtype == DType::kInt32 || dtype == DType::kInt64) {
    return Expr({.op = ExprOp::kSize, .dtype = dtype, .size = dim});
  }
  return Cast(Size(dim, DType::kInt64), ComputeType(dtype));
}

Expr Coordinate(int axis) {
  return Expr({.op = ExprOp::kCoordinate, .dtype = DType::kInt32, .index = axis});
}

std::vector<Expr> Coordinates(int rank) {
  std::vector<Expr> coordinates(rank);
  for (int axis = 0; axis < rank; ++axis) coordinates[axis] = Coordinate(axis);
  return coordinates;
}

Expr Result(DType dtype) { return Expr({.op = ExprOp::kResult, .dtype = ComputeType(dtype)}); }

Expr Read(Value value) {
  ONNXCL_REQUIRE(value != nullptr, "a required input is missing");
  return Expr({.op = ExprOp::kRead, .dtype = ComputeType(value->dtype), .source = value});
}

Expr Fetch(Value value, std::vector<Expr> coordinates) {
  ONNXCL_REQUIRE(coordinates.size() == value->rank(), "expected a tensor of rank ",
                 coordinates.size(), ", not ", FormatShape(value->shape));
  for (Expr& coordinate : coordinates) {
    coordinate = Typed(coordinate, DType::kInt32);
    ONNXCL_REQUIRE(IsInteger(coordinate.dtype()), "indices must be integers, not ",
                   Name(coordinate.dtype()));
  }
  return Expr({.op = ExprOp::kFetch,
               .dtype = ComputeType(value->dtype),
               .operands = std::move(coordinates),
               .source = value});
}

Expr Apply(ExprOp op, std::vector<Expr> operands) {
  const bool has_condition = op == ExprOp::kSelect || op == ExprOp::kCheck;
  if (has_condition) {
    operands[0] = Typed(operands[0], DType::kBool);
    ONNXCL_REQUIRE(operands[0].dtype() == DType::kBool, "a condition must be bool, not ",
                   Name(operands[0].dtype()));
  }
  const auto values = absl::MakeSpan(operands).subspan(has_condition ? 1 : 0);
  const auto* typed =
      std::find_if(values.begin(), values.end(), [](const Expr& x) { return !x->untyped; });
  const bool gives_bool = IsComparison(op) || op == ExprOp::kIsNan;
  if (typed == values.end() && !gives_bool) {
    const DType dtype = IsFloat(values[0].dtype()) ? DType::kFloat32 : values.back().dtype();
    return Expr({.op = op, .dtype = dtype, .operands = std::move(operands), .untyped = true});
  }
  const DType dtype = typed == values.end() ? DType::kFloat32 : typed->dtype();
  for (Expr& value : values) {
    value = Typed(value, dtype);
    ONNXCL_REQUIRE(value.dtype() == dtype, "operands of '", Name(op),
                   "' differ in type: ", Name(dtype), " and ", Name(value.dtype()));
  }
  ONNXCL_REQUIRE(dtype != DType::kString && (IsFloat(dtype) ? !NeedsBits(op) : !NeedsFloat(op)),
                 "'", Name(op), "' is not defined for ", Name(dtype));
  if (Expr simpler = Simplify(op, operands); !simpler.empty()) return simpler;
  return Expr(
      {.op = op, .dtype = gives_bool ? DType::kBool : dtype, .operands = std::move(operands)});
}

Expr Cast(const Expr& x, DType dtype) {
  ONNXCL_SUPPORTED(dtype != DType::kString && x.dtype() != DType::kString,
                   "strings cannot take part in arithmetic");
  if (IsPacked(dtype) && IsInteger(dtype)) return WrapToPacked(x, dtype);
  if (x->op == ExprOp::kConstant) return CastConstant(*x.get(), dtype);
  const DType compute = ComputeType(dtype);
  Expr converted = Typed(x, compute);
  if (converted.dtype() != compute) {
    converted = Expr({.op = ExprOp::kCast, .dtype = compute, .operands = {converted}});
  }
  const int narrow = static_cast<int>(dtype);
  if (compute == dtype || (x->op == ExprOp::kNarrow && x->index == narrow)) return converted;
  return Expr({.op = ExprOp::kNarrow, .dtype = compute, .operands = {converted}, .index = narrow});
}

std::optional<double> ConstantValue(const Expr& x) {
  if (x->op != ExprOp::kConstant) return std::nullopt;
  if (x.dtype() == DType::kUInt64) return static_cast<double>(static_cast<uint64_t>(x->integer));
  return IsFloat(x.dtype()) ? x->real : static_cast<double>(x->integer);
}

}  // namespace onnxcl::ir
