#pragma once

#include <cstdint>
#include <vector>

#include "runtime/base/tensor.h"
#include "runtime/ir/primitives.h"

namespace onnxcl::reference {

// One element of any numeric type, which the code around it knows. Floats are in `real`; integers
// and bools are in `integer`, a uint64 as its bits.
union Number {
  double real;
  int64_t integer;
};
using Numbers = std::vector<Number>;

inline Number Real(double value) { return {.real = value}; }
inline Number Integer(int64_t value) { return {.integer = value}; }

// Rounds or wraps numbers to what the compute type `dtype` can hold.
void Fit(DType dtype, absl::Span<Number> numbers);
// As ExprOp::kCast.
Number Convert(Number number, DType from, DType to);
// Applies any op of numbers alone but kCast, kNarrow, kSelect and kCheck to operands of `dtype`,
// leaving the result to be fitted. Unary ops ignore `b`.
void Apply(ir::ExprOp op, DType dtype, const Number* a, const Number* b, absl::Span<Number> out);

bool IsNan(Number number, DType dtype);
bool Less(Number a, Number b, DType dtype);
// Floats are combined in double.
Number Combine(ir::Combine combine, Number a, Number b, DType dtype);

// out[i] = tensor[positions[i]].
void Load(const Tensor& tensor, const int64_t* positions, absl::Span<Number> out);
Numbers LoadAll(const Tensor& tensor);
// Converts numbers of type `from` into the elements from `start` on.
void Store(Span<Number> numbers, DType from, Tensor& tensor, int64_t start = 0);

}  // namespace onnxcl::reference
