#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/base/dim.h"
#include "runtime/base/dtype.h"

namespace onnxcl::ir {

struct Node;
using Value = Node*;

// Unless noted, operands and result share one type. Integers wrap. Nothing traps.
enum class ExprOp : uint8_t {
  kConstant,
  kSize,        // A Dim.
  kCoordinate,  // int32: the position along axis `index` of the shape being computed.
  kResult,      // What the primitive itself computed, in an epilogue.
  kRead,        // An input's element at this position, broadcast as in NumPy.
  kFetch,       // An input's element at the operands' coordinates, each clamped to its axis.

  kNeg,
  kAbs,
  kNot,  // Logical for bool, bitwise for integers; so are kAnd, kOr and kXor.
  kFloor,
  kCeil,
  kRound,  // Ties to even.
  kSqrt,
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kTanh,
  kAsinh,
  kAcosh,
  kAtanh,
  kErf,
  kIsNan,   // Gives bool.
  kCast,    // Float to integer truncates and saturates, NaN giving 0; to bool is "not zero".
  kNarrow,  // Rounds a float32 to the narrow float DType(index), staying a float32.

  kAdd,
  kSub,
  kMul,
  kDiv,  // Integers truncate, and give 0 when divided by 0.
  kRem,  // Has the dividend's sign; integers give 0 when divided by 0.
  kPow,  // Integers are exact; a negative exponent gives the truncated quotient.
  kMin,  // NaN wins, as in kMax.
  kMax,
  kAnd,
  kOr,
  kXor,
  kShiftLeft,  // Shifts by the type's width or more move every bit out.
  kShiftRight,
  kEqual,  // Comparisons give bool.
  kLess,
  kLessEqual,

  kSelect,  // (bool, if true, if false); both are evaluated.
  kCheck,   // (bool, value): the value; the run fails with "index out of range" if false.
};

const char* Name(ExprOp op);

struct ExprNode;

// An immutable scalar formula, as a DAG. Its types are compute types (see ComputeType). A number
// written in C++ takes the type of the operand beside it. Operands of different types are an
// error in the model.
class Expr {
 public:
  Expr() = default;
  template <std::floating_point T>
  Expr(T literal) : Expr(Literal(static_cast<double>(literal))) {}
  template <std::integral T>
  Expr(T literal) : Expr(Literal(static_cast<int64_t>(literal))) {}
  explicit Expr(ExprNode node);

  bool empty() const { return node_ == nullptr; }
  const ExprNode* get() const { return node_.get(); }
  const ExprNode* operator->() const { return node_.get(); }
  DType dtype() const;

 private:
  static Expr Literal(double value);
  static Expr Literal(int64_t value);

  std::shared_ptr<const ExprNode> node_;
};

struct ExprNode {
  ExprOp op;
  DType dtype;
  std::vector<Expr> operands;
  // The axis, the narrow type, or for kRead and kFetch inside a node, the position in its inputs.
  int index = 0;
  // What kRead and kFetch refer to while the formula is outside a node; see Attach and Detach.
  Value source = nullptr;
  // A kConstant is in `real` if it is a float, else in `integer`.
  double real = 0;
  int64_t integer = 0;
  bool untyped = false;
  // The constant came from a tensor: kernels take it as an argument, so layers share a program.
  bool from_model = false;
  Dim size;
};

Expr FloatConstant(DType dtype, double value);
Expr IntConstant(DType dtype, int64_t value);
// Element `index` of a host tensor, marked as from the model.
Expr ElementConstant(const Tensor& tensor, int64_t index = 0);
// `dtype` may be any integer or float type.
Expr Size(Dim dim, DType dtype = DType::kInt32);
Expr Coordinate(int axis);
// Coordinate(0) to Coordinate(rank - 1).
std::vector<Expr> Coordinates(int rank);
Expr Result(DType dtype);
Expr Read(Value value);
// One coordinate of any integer type for each axis.
Expr Fetch(Value value, std::vector<Expr> coordinates);
// Any unary, binary or ternary op but kCast and kNarrow. Makes only exact simplifications.
Expr Apply(ExprOp op, std::vector<Expr> operands);
// To any numeric type; the result has its compute type but only values that `dtype` can hold.
Expr Cast(const Expr& x, DType dtype);

inline Expr operator-(const Expr& x) { return Apply(ExprOp::kNeg, {x}); }
inline Expr operator+(const Expr& a, const Expr& b) { return Apply(ExprOp::kAdd, {a, b}); }
inline Expr operator-(const Expr& a, const Expr& b) { return Apply(ExprOp::kSub, {a, b}); }
inline Expr operator*(const Expr& a, const Expr& b) { return Apply(ExprOp::kMul, {a, b}); }
inline Expr operator/(const Expr& a, const Expr& b) { return Apply(ExprOp::kDiv, {a, b}); }
inline Expr operator%(const Expr& a, const Expr& b) { return Apply(ExprOp::kRem, {a, b}); }
inline Expr operator&(const Expr& a, const Expr& b) { return Apply(ExprOp::kAnd, {a, b}); }
inline Expr operator|(const Expr& a, const Expr& b) { return Apply(ExprOp::kOr, {a, b}); }
inline Expr operator^(const Expr& a, const Expr& b) { return Apply(ExprOp::kXor, {a, b}); }
inline Expr operator<(const Expr& a, const Expr& b) { return Apply(ExprOp::kLess, {a, b}); }
inline Expr operator<=(const Expr& a, const Expr& b) { return Apply(ExprOp::kLessEqual, {a, b}); }
inline Expr operator>(const Expr& a, const Expr& b) { return b < a; }
inline Expr operator>=(const Expr& a, const Expr& b) { return b <= a; }
inline Expr Equal(const Expr& a, const Expr& b) { return Apply(ExprOp::kEqual, {a, b}); }
inline Expr Not(const Expr& x) { return Apply(ExprOp::kNot, {x}); }
inline Expr Abs(const Expr& x) { return Apply(ExprOp::kAbs, {x}); }
inline Expr Floor(const Expr& x) { return Apply(ExprOp::kFloor, {x}); }
inline Expr Ceil(const Expr& x) { return Apply(ExprOp::kCeil, {x}); }
inline Expr Round(const Expr& x) { return Apply(ExprOp::kRound, {x}); }
inline Expr Sqrt(const Expr& x) { return Apply(ExprOp::kSqrt, {x}); }
inline Expr Exp(const Expr& x) { return Apply(ExprOp::kExp, {x}); }
inline Expr Log(const Expr& x) { return Apply(ExprOp::kLog, {x}); }
inline Expr Tanh(const Expr& x) { return Apply(ExprOp::kTanh, {x}); }
inline Expr IsNan(const Expr& x) { return Apply(ExprOp::kIsNan, {x}); }
inline Expr Pow(const Expr& a, const Expr& b) { return Apply(ExprOp::kPow, {a, b}); }
inline Expr Min(const Expr& a, const Expr& b) { return Apply(ExprOp::kMin, {a, b}); }
inline Expr Max(const Expr& a, const Expr& b) { return Apply(ExprOp::kMax, {a, b}); }
inline Expr Clamp(const Expr& x, const Expr& low, const Expr& high) {
  return Min(Max(x, low), high);
}
inline Expr Sigmoid(const Expr& x) { return 1 / (1 + Exp(-x)); }
inline Expr Select(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  return Apply(ExprOp::kSelect, {condition, if_true, if_false});
}
inline Expr Check(const Expr& in_range, const Expr& value) {
  return Apply(ExprOp::kCheck, {in_range, value});
}

// The number, if `x` is a constant.
std::optional<double> ConstantValue(const Expr& x);
// Each distinct node once, operands first.
std::vector<const ExprNode*> PostOrder(const Expr& root);
bool Contains(const Expr& root, ExprOp op);
// Whether it has coordinates or fetches, which tie it to the axes that it was written for.
inline bool UsesPositions(const Expr& root) {
  return Contains(root, ExprOp::kFetch) || Contains(root, ExprOp::kCoordinate);
}
// Rebuilds bottom-up. `replace` sees each node with its operands already rebuilt, and returns an
// empty Expr to keep it.
Expr Transform(const Expr& root, const std::function<Expr(const Expr&)>& replace);
// Makes reads refer to positions in `inputs`, adding the values that are not there yet.
Expr Attach(const Expr& root, std::vector<Value>& inputs);
// The reverse: makes reads refer to the values themselves, so that formulas can be combined.
Expr Detach(const Expr& root, Span<Value> inputs);
std::string ToString(const Expr& root);

}  // namespace onnxcl::ir
