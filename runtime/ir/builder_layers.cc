// The Builder's layers of language models: experts and linear attention.

#include <algorithm>

#include "runtime/base/error.h"
#include "runtime/ir/builder.h"

namespace onnxcl::ir {

Value Builder::GroupedMatMul(GroupedMatMulOp op, Value a, Value w, Value groups,
                             Span<Value> parameters) {
  const bool is_quantized = op.block > 0;
  ONNXCL_ASSERT(parameters.size() == (is_quantized ? 2 : 0) && (is_quantized || op.bits == 8));
  ONNXCL_REQUIRE(
      IsFloat(a->dtype) && (is_quantized ? w->dtype == DType::kUInt8
                                         : ComputeType(w->dtype) == ComputeType(a->dtype)),
      "cannot multiply ", Name(a->dtype), " by weights of ", Name(w->dtype));
  ONNXCL_REQUIRE(a->rank() == 2 && w->rank() == 3 && a->shape[1] * op.bits == w->shape[2] * 8 &&
                     groups->shape == Shape{a->shape[0]},
                 "rows of ", FormatShape(a->shape), " do not fit weights of ",
                 FormatShape(w->shape));
  Shape shape = {a->shape[0], w->shape[1]};
  if (a->empty() || w->empty()) return Full(a->dtype, std::move(shape), 0);
  std::vector<Value> inputs = {a, w, Cast(groups, DType::kInt32)};
  for (Value parameter : parameters) {
    inputs.push_back(
        Broadcast(parameter, {w->shape[0], w->shape[1], CeilDiv(a->shape[1], op.block)}));
  }
  return Make(op, std::move(inputs), a->dtype, std::move(shape));
}

Value Builder::LinearAttention(LinearAttentionOp op, std::vector<Value> inputs, Dim kept) {
  for (Value input : inputs) {
    ONNXCL_REQUIRE(ComputeType(input->dtype) == DType::kFloat32 && !input->empty(),
                   "expected floats of at most 32 bits and no empty axis, not ",
                   FormatShape(input->shape), " ", Name(input->dtype));
  }
  const Shape q = inputs.at(0)->shape;
  const Dim key_heads = inputs.at(1)->shape.at(2);
  const Dim heads = inputs.at(2)->shape.at(2);
  const Dim width = inputs.at(2)->shape.at(3);
  const Dim output_heads = std::max(q.at(2), heads);
  ONNXCL_REQUIRE(heads % key_heads == 0 && output_heads % std::min(q[2], heads) == 0,
                 "the numbers of heads must be multiples of each other");
  const std::vector<Shape> expected = {
      q,
      {q[0], q[1], key_heads, q.at(3)},
      {q[0], q[1], heads, width},
      {q[0], heads, q[3], width},
      {q[0], q[1], heads, inputs.at(4)->shape.at(3) == 1 ? 1 : q[3]},
      {q[0], q[1], heads}};
  for (size_t i = 0; i < expected.size(); ++i) {
    ONNXCL_REQUIRE(inputs.at(i)->shape == expected[i], "input ", i, " is ",
                   FormatShape(inputs[i]->shape), " by head, but must be ",
                   FormatShape(expected[i]));
  }
  ONNXCL_ASSERT(kept >= 1 && kept <= q[1]);
  const Dim rows = q[0] * (q[1] * output_heads + kept * heads * q[3]);
  return Make(op, std::move(inputs), DType::kFloat32, {rows, width});
}

}  // namespace onnxcl::ir
