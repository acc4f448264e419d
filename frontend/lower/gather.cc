#include "frontend/lower/common.h"
#include "frontend/lower/families.h"

namespace onnxcl::frontend {
namespace {

using ir::Coordinate;

// Reads `indices` in a Map that has `trailing` more axes after theirs.
Expr ReadIndices(Builder& builder, Value indices, int trailing) {
  Shape shape = indices->shape;
  shape.insert(shape.end(), trailing, 1);
  return Read(builder.Reshape(indices, std::move(shape)));
}

void Gather(LoweringContext& c) {
  Value data = c.input(0);
  Value indices = c.input(1);
  ONNXCL_REQUIRE(IsInteger(indices->dtype), "indices must be integers, not ", Name(indices->dtype));
  const int axis = ir::NormalizeAxis(c.node.Int("axis", 0), data->rank());
  const Dim extent = data->shape[axis];
  Shape shape = data->shape;
  shape.insert(shape.erase(shape.begin() + axis), indices->shape.begin(), indices->shape.end());

  if (indices->Is<ir::ConstantOp>() && indices->size() == 1) {
    const Dim index = c.ScalarDim(1);
    ONNXCL_REQUIRE(index >= -extent && index < extent, "index out of range: ", index.actual(),
                   " on axis ", axis, " of ", FormatShape(data->shape));
    Value slice = c.builder.SliceAxis(data, axis, index < 0 ? index + extent : index, 1);
    return c.Output(c.builder.Reshape(slice, std::move(shape)));
  }
  std::vector<Expr> at = ir::Coordinates(static_cast<int>(shape.size()));
  at.insert(at.erase(at.begin() + axis, at.begin() + axis + indices->rank()),
            CheckedIndex(ReadIndices(c.builder, indices, data->rank() - axis - 1), extent));
  c.Output(c.builder.Map(data->dtype, std::move(shape), Fetch(data, std::move(at))));
}

void GatherElements(LoweringContext& c) {
  Value data = c.input(0);
  Value indices = c.input(1);
  RequireRank(indices, data->rank(), "the indices");
  const int axis = ir::NormalizeAxis(c.node.Int("axis", 0), data->rank());
  for (int other = 0; other < data->rank(); ++other) {
    ONNXCL_REQUIRE(other == axis || indices->shape[other] <= data->shape[other], "indices of ",
                   FormatShape(indices->shape), " reach outside ", FormatShape(data->shape));
  }
  std::vector<Expr> at = ir::Coordinates(data->rank());
  at[axis] = CheckedIndex(Read(indices), data->shape[axis]);
  c.Output(c.builder.Map(data->dtype, indices->shape, Fetch(data, std::move(at))));
}

void GatherNd(LoweringContext& c) {
  Value data = c.input(0);
  Value indices = c.input(1);
  RequireRankAtLeast(indices, 1, "the indices");
  const int outer = indices->rank() - 1;
  const int64_t batch = c.node.Int("batch_dims", 0);
  const int64_t depth = indices->shape.back().Pin();
  ONNXCL_REQUIRE(batch >= 0 && batch <= outer && batch + depth <= data->rank(), "indices of ",
                 FormatShape(indices->shape), " do not fit data of ", FormatShape(data->shape));
  const int indexed = static_cast<int>(batch + depth);
  Shape shape = SubShape(indices->shape, 0, outer);
  std::vector<Expr> at;
  for (int axis = 0; axis < data->rank(); ++axis) {
    if (axis < batch) {
      ONNXCL_REQUIRE(data->shape[axis] == shape[axis], "the batch axes of data and indices differ");
      at.push_back(Coordinate(axis));
    } else if (axis < indexed) {
      Value column = c.builder.Squeeze(c.builder.SliceAxis(indices, outer, axis - batch, 1), outer);
      at.push_back(
          CheckedIndex(ReadIndices(c.builder, column, data->rank() - indexed), data->shape[axis]));
    } else {
      at.push_back(Coordinate(static_cast<int>(shape.size())));
      shape.push_back(data->shape[axis]);
    }
  }
  c.Output(c.builder.Map(data->dtype, std::move(shape), Fetch(data, std::move(at))));
}

void ReverseSequence(LoweringContext& c) {
  Value x = c.input(0);
  const int time = ir::NormalizeAxis(c.node.Int("time_axis", 0), x->rank());
  const int batch = ir::NormalizeAxis(c.node.Int("batch_axis", 1), x->rank());
  ONNXCL_REQUIRE(time != batch, "time_axis and batch_axis must differ");
  const Expr given = Cast(Read(c.builder.AlongAxis(c.input(1), batch, x->rank())), DType::kInt64);
  const Expr fits = (given >= 0) & (given <= ir::Size(x->shape[time], DType::kInt64));
  const Expr length = Check(fits, Cast(given, DType::kInt32));
  std::vector<Expr> at = ir::Coordinates(x->rank());
  at[time] = Select(at[time] < length, length - 1 - at[time], at[time]);
  c.Output(c.builder.Map(x->dtype, x->shape, Fetch(x, std::move(at))));
}

}  // namespace

OpRows GatherOps() {
  return {
      Device("Gather", 1, Gather, "axis").Inputs(2).WithStrings(),
      Device("GatherElements", 11, GatherElements, "axis").Inputs(2).WithStrings(),
      Device("GatherND", 11, GatherNd, "batch_dims").Inputs(2).WithStrings(),
      Device("ReverseSequence", 10, ReverseSequence, "batch_axis time_axis")
          .Inputs(2)
          .WithStrings(),
  };
}

}  // namespace onnxcl::frontend
