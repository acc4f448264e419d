#pragma once

#include "frontend/lower/op_table.h"

// What the quantized ops of ONNX and of com.microsoft share.
namespace onnxcl::frontend {

// Integers that stand for (values - zero) * scale. A null zero point is 0.
struct Quantized {
  Value values;
  Value scale;
  Value zero;
};

// From three inputs in a row.
Quantized ReadQuantized(LoweringContext& context, int first_input);
Value ZeroOrDefault(Builder& builder, Value zero, DType dtype);
// To uint8, over the range of `x` and 0.
Quantized QuantizeDynamically(Builder& builder, Value x);
// Makes int32 sums in units of `unit` into elements of zero's type.
Value Requantize(Builder& builder, const Expr& sums, Value unit, Value scale, Value zero);

// The product of two quantized matrices: int32 sums, and the float32 unit that they count in.
struct IntegerProduct {
  Value sums;
  Value unit;
};
IntegerProduct MultiplyQuantized(Builder& builder, const Quantized& a, const Quantized& b);

// [rows, count] from bytes that hold at least `count` codes for each row.
Value UnpackRows(Builder& builder, Value bytes, int bits, Dim rows, Dim count);

void LowerQuantizeLinear(LoweringContext& context);
void LowerDequantizeLinear(LoweringContext& context);
// `x` stands in for the first input.
Value QuantizedConv(LoweringContext& context, Value x);

OpRows MicrosoftQuantizedOps();
OpRows BlockQuantizedOps();

}  // namespace onnxcl::frontend
