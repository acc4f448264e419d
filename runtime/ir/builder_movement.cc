// The Builder's views and other data movement.

#include <algorithm>
#include <numeric>

#include "runtime/base/error.h"
#include "runtime/ir/builder.h"

namespace onnxcl::ir {
namespace {

std::vector<int> Identity(int rank) {
  std::vector<int> permutation(rank);
  std::iota(permutation.begin(), permutation.end(), 0);
  return permutation;
}

}  // namespace

Value Builder::Reshape(Value x, Shape shape) {
  shape = Checked(std::move(shape), x->dtype);
  ONNXCL_REQUIRE(Product(shape) == x->size(), "cannot reshape ", FormatShape(x->shape), " to ",
                 FormatShape(shape));
  if (SameShape(x->shape, shape)) return x;
  if (x->Is<ReshapeOp>()) return Reshape(x->inputs[0], std::move(shape));
  if (const auto* constant = x->As<ConstantOp>(); constant && IsStatic(shape)) {
    return Constant(constant->tensor.Reshaped(Actuals(shape)));
  }
  return Make(ReshapeOp{}, {x}, x->dtype, std::move(shape));
}

Value Builder::Broadcast(Value x, Shape shape) {
  shape = Checked(std::move(shape), x->dtype);
  ONNXCL_REQUIRE(BroadcastShapes(shape, x->shape) == shape, "shape ", FormatShape(x->shape),
                 " does not broadcast to ", FormatShape(shape));
  if (x->shape == shape) return x;
  if (x->size() == Product(shape)) return Reshape(x, std::move(shape));
  return Make(BroadcastOp{}, {x->Is<BroadcastOp>() ? x->inputs[0] : x}, x->dtype, std::move(shape));
}

Value Builder::Reinterpret(Value x, DType dtype) {
  ONNXCL_REQUIRE(Bits(x->dtype) == Bits(dtype), Name(x->dtype), " and ", Name(dtype),
                 " differ in width");
  return x->dtype == dtype ? x : Make(ReinterpretOp{}, {x}, dtype, x->shape);
}

Value Builder::Transpose(Value x, std::vector<int> permutation) {
  const std::vector<int> identity = Identity(x->rank());
  for (int& axis : permutation) axis = NormalizeAxis(axis, x->rank());
  ONNXCL_REQUIRE(
      std::is_permutation(identity.begin(), identity.end(), permutation.begin(), permutation.end()),
      "the permutation must name each of the ", x->rank(), " axes once");
  if (const auto* inner = x->As<TransposeOp>()) {
    for (int& axis : permutation) axis = inner->permutation[axis];
    x = x->inputs[0];
  }
  if (permutation == identity) return x;
  Shape shape;
  for (const int axis : permutation) shape.push_back(x->shape[axis]);
  return Make(TransposeOp{std::move(permutation)}, {x}, x->dtype, std::move(shape));
}

Value Builder::Slice(Value x, std::vector<Dim> starts, std::vector<int64_t> steps, Shape shape) {
  ONNXCL_ASSERT(starts.size() == x->rank() && steps.size() == x->rank());
  ONNXCL_ASSERT(shape.size() == x->rank());
  shape = Checked(std::move(shape), x->dtype);
  bool is_whole = true;
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (Same(shape[axis], 0) || Same(shape[axis], 1)) steps[axis] = 1;
    const Dim extent = x->shape[axis];
    if (Same(starts[axis], 0) && steps[axis] == 1 && Same(shape[axis], extent)) continue;
    is_whole = false;
    const Dim last = starts[axis] + (shape[axis] - 1) * steps[axis];
    ONNXCL_REQUIRE(Same(shape[axis], 0) ||
                       (starts[axis] >= 0 && starts[axis] < extent && last >= 0 && last < extent),
                   "a slice leaves axis ", axis, " of ", FormatShape(x->shape));
  }
  if (is_whole) return x;
  return Make(SliceOp{std::move(starts), std::move(steps)}, {x}, x->dtype, std::move(shape));
}

Value Builder::SliceAxis(Value x, int axis, Dim start, Dim count, int64_t step) {
  axis = NormalizeAxis(axis, x->rank());
  std::vector<Dim> starts(x->rank(), 0);
  std::vector<int64_t> steps(x->rank(), 1);
  Shape shape = x->shape;
  starts[axis] = start;
  steps[axis] = step;
  shape[axis] = count;
  return Slice(x, std::move(starts), std::move(steps), std::move(shape));
}

Value Builder::SwapAxes(Value x, int first, int second) {
  std::vector<int> permutation = Identity(x->rank());
  std::swap(permutation[NormalizeAxis(first, x->rank())],
            permutation[NormalizeAxis(second, x->rank())]);
  return Transpose(x, std::move(permutation));
}

Value Builder::Unsqueeze(Value x, int axis) {
  Shape shape = x->shape;
  shape.insert(shape.begin() + NormalizeAxis(axis, x->rank() + 1), 1);
  return Reshape(x, std::move(shape));
}

Value Builder::Squeeze(Value x, int axis) {
  axis = NormalizeAxis(axis, x->rank());
  ONNXCL_REQUIRE(x->shape[axis] == 1, "cannot squeeze axis ", axis, " of ", FormatShape(x->shape));
  Shape shape = x->shape;
  shape.erase(shape.begin() + axis);
  return Reshape(x, std::move(shape));
}

Value Builder::ToRank(Value x, int rank) {
  ONNXCL_REQUIRE(x->rank() <= rank, "shape ", FormatShape(x->shape), " has over ", rank, " axes");
  Shape shape = x->shape;
  shape.insert(shape.begin(), rank - x->rank(), 1);
  return Reshape(x, std::move(shape));
}

Value Builder::AlongAxis(Value x, int axis, int rank) {
  Shape shape(rank, 1);
  shape[NormalizeAxis(axis, rank)] = x->size();
  return Reshape(x, std::move(shape));
}

Value Builder::Tile(Value x, Span<Dim> repeats) {
  ONNXCL_REQUIRE(repeats.size() == x->rank(), repeats.size(), " repeats for rank ", x->rank());
  Shape result;
  for (int axis = 0; axis < x->rank(); ++axis) {
    ONNXCL_REQUIRE(repeats[axis] >= 0, "a repeat count is negative");
    result.push_back(x->shape[axis] * repeats[axis]);
  }
  result = Checked(std::move(result), x->dtype);
  // Each repeat is a broadcast axis before its own, which the last reshape merges.
  Shape source;
  Shape spread;
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (repeats[axis] != 1) {
      source.push_back(1);
      spread.push_back(repeats[axis]);
    }
    if (x->shape[axis] != 1) {
      source.push_back(x->shape[axis]);
      spread.push_back(x->shape[axis]);
    }
  }
  return Reshape(Broadcast(Reshape(x, std::move(source)), std::move(spread)), std::move(result));
}

Value Builder::Concat(Span<Value> parts, int axis) {
  ONNXCL_REQUIRE(!parts.empty(), "nothing to concatenate");
  Value first = parts.front();
  axis = NormalizeAxis(axis, first->rank());
  Shape shape = first->shape;
  shape[axis] = 0;
  std::vector<Value> inputs;
  for (Value part : parts) {
    ONNXCL_REQUIRE(part->dtype == first->dtype, "cannot concatenate ", Name(first->dtype), " and ",
                   Name(part->dtype));
    bool fits = part->rank() == first->rank();
    for (int i = 0; fits && i < first->rank(); ++i) fits = i == axis || part->shape[i] == shape[i];
    ONNXCL_REQUIRE(fits, "cannot concatenate ", FormatShape(first->shape), " and ",
                   FormatShape(part->shape), " along axis ", axis);
    shape[axis] += part->shape[axis];
    if (!part->empty()) inputs.push_back(part);
  }
  if (inputs.size() == 1) return inputs.front();
  return Make(ConcatOp{axis}, std::move(inputs), first->dtype, std::move(shape));
}

Value Builder::Append(const AppendOp& op, std::vector<Value> operands, Value added, Shape shape) {
  // The formula never shares an operand's place.
  std::vector<Value> places(operands.size(), nullptr);
  const Expr entry = Attach(Read(added), places);
  operands.push_back(added);
  return graph_.Add({.op = op,
                     .inputs = std::move(operands),
                     .dtype = added->dtype,
                     .shape = Checked(std::move(shape), added->dtype),
                     .prologue = entry,
                     .domain = added->shape,
                     .origins = origins_});
}

Value Builder::Scatter(Value data, Value positions, Value updates, Combine combine) {
  ONNXCL_REQUIRE(data->dtype == updates->dtype, "data is ", Name(data->dtype), " but updates are ",
                 Name(updates->dtype));
  ONNXCL_REQUIRE(positions->shape == updates->shape, "indices of ", FormatShape(positions->shape),
                 " do not match updates of ", FormatShape(updates->shape));
  if (updates->empty()) return data;
  return Make(ScatterOp{combine}, {data, Cast(positions, DType::kInt32), updates}, data->dtype,
              data->shape);
}

}  // namespace onnxcl::ir
