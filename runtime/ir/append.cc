#include "runtime/ir/append.h"

#include <algorithm>

#include "runtime/base/error.h"

namespace onnxcl::ir {
namespace {

bool CanBeCache(Value past, Value added) {
  if (added->empty() || Bits(added->dtype) < 8) return false;
  return past == nullptr || past->Is<InputOp>();
}

Value Copying(Builder& builder, const AppendOp& op, Value past, Value added, Value starts,
              const Shape& shape) {
  const Dim extent = shape[op.axis];
  const Dim count = added->shape[op.axis];
  const Dim past_extent = past == nullptr ? 0 : past->shape[op.axis];
  if (starts == nullptr && Same(op.start, past_extent) && Same(past_extent + count, extent)) {
    return past == nullptr ? added : builder.Concat({past, added}, op.axis);
  }
  std::vector<Expr> at = Coordinates(added->rank());
  Expr& entry = at[op.axis];
  entry = entry - (starts == nullptr ? Size(op.start) : Read(starts));
  if (op.wraps) entry = (entry + Size(extent)) % Size(extent);
  const Expr is_old = entry < 0;
  const Expr is_later = entry >= Size(count);
  const Expr fresh = Fetch(added, at);
  if (op.keeps_rest) {
    return builder.Map(added->dtype, shape, Select(is_old | is_later, Read(past), fresh));
  }
  const Expr old =
      past == nullptr ? FloatConstant(added->dtype, 0) : Fetch(past, Coordinates(added->rank()));
  const Expr exists = Not(is_old) | (Coordinate(op.axis) < Size(past_extent));
  return builder.Map(added->dtype, shape,
                     Check(exists, Select(is_old, old, Select(is_later, 0, fresh))));
}

Value MakeAppend(Builder& builder, AppendOp op, Value past, Value added, Value starts, Dim extent) {
  Shape shape = added->shape;
  if (past != nullptr) {
    ONNXCL_REQUIRE(past->dtype == added->dtype, "a cache of ", Name(past->dtype),
                   " cannot take entries of ", Name(added->dtype));
    if (past->rank() == added->rank()) shape[op.axis] = past->shape[op.axis];
    // Exporters leave the head size open, so whoever starts a text cannot know it.
    ONNXCL_REQUIRE(
        (Same(shape[op.axis], 0) && past->rank() == added->rank()) || past->shape == shape,
        "a cache of ", FormatShape(past->shape), " does not fit entries of ",
        FormatShape(added->shape));
  }
  shape[op.axis] = extent;
  const bool can_be_cache = CanBeCache(past, added);
  if (past != nullptr && past->empty() && !op.keeps_rest) past = nullptr;
  if (!can_be_cache) return Copying(builder, op, past, added, starts, shape);

  op.has_past = past != nullptr;
  op.has_starts = starts != nullptr;
  op.declared = added->dtype;
  std::vector<Value> operands = {past, starts};
  std::erase(operands, nullptr);
  return builder.Append(op, std::move(operands), added, std::move(shape));
}

}  // namespace

Value Append(Builder& builder, Value past, Value added, int axis) {
  constexpr int kLeastRank = 3;
  axis = NormalizeAxis(axis, past->rank());
  const Dim length = past->shape[axis];
  // Extents of 0 and 1 are constants even where they vary.
  const bool grows = !length.is_constant() || length.actual() < 2;
  const bool holds_activations = IsFloat(past->dtype) || Bits(past->dtype) == 8;
  if (!grows || !holds_activations || !CanBeCache(past, added) || past->rank() < kLeastRank ||
      past->rank() != added->rank() || past->dtype != added->dtype) {
    return builder.Concat({past, added}, axis);
  }
  return MakeAppend(builder, {.axis = axis, .start = length}, past, added, nullptr,
                    length + added->shape[axis]);
}

Value AppendAt(Builder& builder, Value past, Value added, Value starts, Dim extent, AppendOp op) {
  if (starts != nullptr) {
    Shape shape(added->rank(), 1);
    shape[0] = added->shape[0];
    starts = builder.Broadcast(builder.AlongAxis(starts, 0, added->rank()), shape);
    const auto* constant = starts->As<ConstantOp>();
    const auto* map = starts->As<MapOp>();
    const bool is_zero = constant != nullptr
                             ? std::ranges::count(constant->tensor.ToInts(), 0) == shape[0].actual()
                             : map != nullptr && ConstantValue(map->expr) == 0;
    if (is_zero) starts = nullptr;
  }
  return MakeAppend(builder, op, past, added, starts, extent);
}

Value ExpandAppend(Builder& builder, const Node& node) {
  return Copying(builder, *node.As<AppendOp>(), PastOf(node), node.inputs.back(), StartsOf(node),
                 node.shape);
}

Value PastOf(const Node& node) { return node.As<AppendOp>()->has_past ? node.inputs[0] : nullptr; }

Value StartsOf(const Node& node) {
  const AppendOp& op = *node.As<AppendOp>();
  return op.has_starts ? node.inputs[op.has_past ? 1 : 0] : nullptr;
}

}  // namespace onnxcl::ir
