#include <algorithm>

#include "frontend/lower/common.h"
#include "frontend/lower/families.h"

namespace onnxcl::frontend {
namespace {

using ir::Combine;
using ir::Coordinate;

// The result is always sorted, which `sorted` = 0 allows too.
void LowerTopK(LoweringContext& context) {
  Builder& builder = context.builder;
  const Value x = context.input(0);
  const int axis = ir::NormalizeAxis(context.node.Int("axis", -1), x->rank());
  const Dim count = context.opset() < 10 ? context.node.Int("k") : context.ScalarDim(1);
  ONNXCL_REQUIRE(count >= 0 && count <= x->shape[axis], "cannot take ", count.actual(), " of ",
                 x->shape[axis].actual(), " elements");
  const Value indices = builder.Sort(x, axis, context.node.Flag("largest", true), count);
  std::vector<Expr> source = ir::Coordinates(x->rank());
  source[axis] = Read(indices);
  if (context.has_output(0)) {
    context.Output(0, builder.Map(x->dtype, indices->shape, ir::Fetch(x, source)));
  }
  if (context.has_output(1)) context.Output(1, indices);
}

template <Combine kCombine>
void LowerCumulative(LoweringContext& context) {
  const Value x = context.input(0);
  const int axis = ir::NormalizeAxis(context.ScalarDim(1).Pin(), x->rank());
  context.Output(context.builder.Prefix(
      x, {kCombine, axis, context.node.Flag("exclusive"), context.node.Flag("reverse")}));
}

// Each step doubles how far back an element has gathered.
void LowerLogCumSumExp(LoweringContext& context) {
  Builder& builder = context.builder;
  const Value x = context.input(0);
  const int axis = ir::NormalizeAxis(context.node.Int("axis", 0), x->rank());
  Value sums = x;
  for (int64_t reach = 1; reach < x->shape[axis]; reach *= 2) {
    std::vector<Expr> source = ir::Coordinates(x->rank());
    source[axis] = source[axis] - ir::Size(reach);
    const Expr own = Read(sums);
    const Expr earlier = ir::Fetch(sums, source);
    // Equal infinities have no difference.
    const Expr gap = Select(Equal(own, earlier), 0, Abs(own - earlier));
    const Expr both = Max(own, earlier) + Apply(ir::ExprOp::kLog1p, {Exp(-gap)});
    sums = builder.Map(ComputeType(x->dtype), x->shape, Select(source[axis] < 0, own, both));
  }
  context.Output(builder.Cast(sums, x->dtype));
}

// The first stage of a compaction. Gives how many elements of the vector are not zero, and for
// each element its place among those, or -1.
void CountNonZero(LoweringContext& context, Value vector) {
  Builder& builder = context.builder;
  const Expr is_kept = Cast(Read(vector), DType::kBool);
  const Value flags = builder.Map(DType::kInt32, Cast(is_kept, DType::kInt32));
  const Value totals = builder.Prefix(flags, {Combine::kSum, 0});
  context.Output(0, vector->empty() ? builder.Scalar(DType::kInt32, 0)
                                    : builder.SliceAxis(totals, 0, vector->size() - 1, 1));
  context.Output(1, builder.Map(DType::kInt32, Select(is_kept, Read(totals), 0) - 1));
}

// In the second stage: the int32 positions of the elements that were not zero.
Value KeptPositions(LoweringContext& context) {
  Builder& builder = context.builder;
  const Value kept = builder.Full(DType::kInt32, {context.StagedCount(0)}, 0);
  if (kept->empty()) return kept;
  const Value places = context.staged(1);
  const Value positions = builder.Map(DType::kInt32, places->shape, Coordinate(0));
  return builder.Scatter(kept, places, positions, Combine::kReplace);
}

Value Flatten(Builder& builder, Value x) { return builder.Reshape(x, {x->size()}); }

void CountForNonZero(LoweringContext& context) {
  CountNonZero(context, Flatten(context.builder, context.input(0)));
}

void LowerNonZero(LoweringContext& context) {
  const Value x = context.input(0);
  const Value positions = KeptPositions(context);
  Expr rest = Read(positions);
  Expr coordinate = rest;
  for (int axis = x->rank() - 1; axis >= 0; --axis) {
    const Expr extent = ir::Size(x->shape[axis]);
    coordinate = Select(Equal(Coordinate(0), axis), rest % extent, coordinate);
    rest = rest / extent;
  }
  context.Output(context.builder.Map(DType::kInt64, {x->rank(), positions->shape[0]},
                                     Cast(coordinate, DType::kInt64)));
}

struct CompressedAxis {
  Value x;
  int axis;
};

CompressedAxis ReadCompressedAxis(LoweringContext& context) {
  const Value x = context.input(0);
  if (!context.node.Has("axis")) return {Flatten(context.builder, x), 0};
  return {x, ir::NormalizeAxis(context.node.Int("axis"), x->rank())};
}

void CountForCompress(LoweringContext& context) {
  const auto [x, axis] = ReadCompressedAxis(context);
  const Value condition = context.input(1);
  RequireRank(condition, 1, "the condition");
  const Dim count = std::min(condition->shape[0], x->shape[axis]);
  CountNonZero(context, context.builder.SliceAxis(condition, 0, 0, count));
}

void LowerCompress(LoweringContext& context) {
  const auto [x, axis] = ReadCompressedAxis(context);
  const Value positions = KeptPositions(context);
  Shape shape = x->shape;
  shape[axis] = positions->shape[0];
  std::vector<Expr> source = ir::Coordinates(x->rank());
  source[axis] = ir::Fetch(positions, {Coordinate(axis)});
  context.Output(context.builder.Map(x->dtype, shape, ir::Fetch(x, source)));
}

}  // namespace

OpRows OrderingOps() {
  return {
      Device("TopK", 1, LowerTopK, "axis k largest sorted").Inputs(2).Outputs(2),
      Device("CumSum", 11, LowerCumulative<Combine::kSum>, "exclusive reverse").Inputs(2),
      Device("CumProd", 26, LowerCumulative<Combine::kProduct>, "exclusive reverse").Inputs(2),
      Device("LogCumSumExp", 29, LowerLogCumSumExp, "axis"),
      TwoStages("NonZero", 9, CountForNonZero, 2, LowerNonZero),
      TwoStages("Compress", 9, CountForCompress, 2, LowerCompress, "axis").Inputs(2).WithStrings(),
  };
}

}  // namespace onnxcl::frontend
