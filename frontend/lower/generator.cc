#include <algorithm>
#include <cmath>

#include "frontend/lower/common.h"
#include "frontend/lower/families.h"

namespace onnxcl::frontend {
namespace {

using ir::Coordinate;

void ShapeOp(LoweringContext& c) {
  Value x = c.input(0);
  const int64_t rank = x->rank();
  const auto position = [&](int64_t axis) {
    return static_cast<int>(std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
  };
  const int start = position(c.node.Int("start", 0));
  const int end = std::max(start, position(c.node.Int("end", rank)));
  c.Output(c.builder.FromDims(SubShape(x->shape, start, end)));
}

void SizeOp(LoweringContext& c) {
  c.Output(c.builder.Reshape(c.builder.FromDims({c.input(0)->size()}), {}));
}

void ConstantOfShape(LoweringContext& c) {
  const Tensor value =
      c.node.Has("value") ? c.node.TensorAttribute("value") : Tensor(DType::kFloat32, {});
  ONNXCL_REQUIRE(value.size() == 1, "attribute 'value' must have one element");
  c.Output(c.builder.Map(value.dtype(), c.Dims(0), ir::ElementConstant(value)));
}

// The ceiling of the true quotient, which a float division may round to the whole number below.
// Only remainders are exact, so the count is put together from two digits that are each rounded.
Expr CountSteps(const Expr& span, const Expr& step) {
  constexpr int kBase = 1024;
  const Expr rest = span % step;
  const Expr low_span = span % (step * kBase);
  const Expr high = Cast(Round((span - low_span) / (step * kBase)), DType::kInt64);
  const Expr low = Cast(Round((low_span - rest) / step), DType::kInt64);
  const Expr has_part = ((rest > 0) & (step > 0)) | ((rest < 0) & (step < 0));
  return Check(Not(Equal(step, 0)), high * kBase + low + Cast(has_part, DType::kInt64));
}

bool IsPowerOfTwo(Value x) {
  const auto* constant = x->As<ir::ConstantOp>();
  int exponent = 0;
  return constant != nullptr && constant->tensor.size() == 1 &&
         std::abs(std::frexp(constant->tensor.GetDouble(0), &exponent)) == 0.5;
}

void CountRange(LoweringContext& c) {
  if (IsInteger(c.input(0)->dtype)) {
    const Dim count = CeilDiv(c.ScalarDim(1) - c.ScalarDim(0), c.ScalarDim(2));
    return c.Output(c.builder.FromDims({count}));
  }
  const auto operand = [&](int index) { return ReadScalar(c.builder, c.input(index)); };
  const Expr span = operand(1) - operand(0);
  // onnxruntime divides in float64. The plain form also lets a count of sizes stay symbolic.
  const bool divides_plainly = span.dtype() == DType::kFloat64 || IsPowerOfTwo(c.input(2));
  c.Output(c.builder.Map(DType::kInt64,
                         divides_plainly ? Ceil(span / operand(2)) : CountSteps(span, operand(2))));
}

void Range(LoweringContext& c) {
  const DType dtype = c.input(0)->dtype;
  const auto operand = [&](int index) {
    return IsInteger(dtype) ? ir::Size(c.ScalarDim(index), dtype)
                            : ReadScalar(c.builder, c.input(index));
  };
  const Expr element = operand(0) + Cast(Coordinate(0), ComputeType(dtype)) * operand(2);
  c.Output(c.builder.Map(dtype, {std::max<Dim>(c.StagedCount(0), 0)}, element));
}

// The column minus the row.
Expr Diagonal(int rank) { return Cast(Coordinate(rank - 1) - Coordinate(rank - 2), DType::kInt64); }

void EyeLike(LoweringContext& c) {
  Value x = c.input(0);
  RequireRank(x, 2, "the input");
  c.Output(c.builder.Map(c.node.Type("dtype", x->dtype), x->shape,
                         Equal(Diagonal(2), c.node.Int("k", 0))));
}

void Trilu(LoweringContext& c) {
  Value x = c.input(0);
  RequireRankAtLeast(x, 2, "the input");
  const Expr k = c.has_input(1) ? ReadScalar(c.builder, c.input(1)) : Expr(0);
  const Expr diagonal = Diagonal(x->rank());
  const Expr keep = c.node.Flag("upper", true) ? diagonal >= k : diagonal <= k;
  c.Output(c.builder.Map(x->dtype, x->shape, Select(keep, Read(x), 0)));
}

void OneHot(LoweringContext& c) {
  const Dim depth = c.ScalarDim(1);
  Value values = c.builder.Reshape(c.input(2), {2});
  const int axis = ir::NormalizeAxis(c.node.Int("axis", -1), c.input(0)->rank() + 1);
  Value indices = c.builder.Unsqueeze(c.input(0), axis);
  Shape shape = indices->shape;
  shape[axis] = depth;
  const Expr index = Cast(Read(indices), DType::kInt64);
  const Expr position = Select(index < 0, index + ir::Size(depth, DType::kInt64), index);
  const Expr is_on = Equal(position, Cast(Coordinate(axis), DType::kInt64));
  c.Output(c.builder.Map(values->dtype, shape, Fetch(values, {Cast(is_on, DType::kInt32)})));
}

}  // namespace

OpRows GeneratorOps() {
  return {
      {.name = "Constant",
       .attributes = "value sparse_value value_float value_floats value_int value_ints "
                     "value_string value_strings",
       .input_count = 0,
       .kind = OpRow::Kind::kImport},
      Device("Shape", 1, ShapeOp, "start end").WithStrings(),
      Device("Size", 1, SizeOp).WithStrings(),
      Device("ConstantOfShape", 9, ConstantOfShape, "value"),
      TwoStages("Range", 11, CountRange, 1, Range, "stash_type").Inputs(3),
      Device("EyeLike", 9, EyeLike, "dtype k"),
      Device("Trilu", 14, Trilu, "upper").Inputs(2).WithStrings(),
      Device("OneHot", 9, OneHot, "axis").Inputs(3).WithStrings(),
  };
}

}  // namespace onnxcl::frontend
