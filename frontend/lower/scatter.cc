#include "frontend/lower/common.h"
#include "frontend/lower/families.h"
#include "runtime/ir/append.h"

namespace onnxcl::frontend {
namespace {

using ir::Combine;
using ir::Size;

Combine ReadReduction(const SourceNode& node) {
  const std::string reduction = node.String("reduction", "none");
  if (reduction == "add") return Combine::kSum;
  if (reduction == "mul") return Combine::kProduct;
  if (reduction == "min") return Combine::kMin;
  if (reduction == "max") return Combine::kMax;
  ONNXCL_SUPPORTED(reduction == "none", "unknown reduction '", reduction, "'");
  return Combine::kReplace;
}

// The data's own element counts too. Integers round down.
Value ScatterMean(Builder& builder, Value data, Value positions, Value updates) {
  ONNXCL_REQUIRE(data->dtype != DType::kBool, "booleans have no mean");
  const bool is_float = IsFloat(data->dtype);
  const DType wide = is_float || Bits(data->dtype) == 64 ? ComputeType(data->dtype) : DType::kInt64;
  const Expr sum = Read(builder.Scatter(builder.Cast(data, wide), positions,
                                        builder.Cast(updates, wide), Combine::kSum));
  const Value counts =
      builder.Scatter(builder.Full(DType::kInt32, data->shape, 1), positions,
                      builder.Full(DType::kInt32, updates->shape, 1), Combine::kSum);
  const Expr count = Cast(Read(counts), wide);
  const Expr mean = is_float ? sum / count : sum / count - Cast(sum % count < 0, wide);
  return builder.Map(data->dtype, data->shape, mean);
}

// Scatters input 2 into input 0, each element to the coordinates `target`.
void OutputScattered(LoweringContext& context, Span<Expr> target) {
  const Value data = context.input(0);
  const Value updates = context.input(2);
  ONNXCL_REQUIRE(updates->empty() || !data->empty(), "cannot scatter into an empty tensor");
  Expr position = ir::IntConstant(DType::kInt32, 0);
  for (int axis = 0; axis < data->rank(); ++axis) {
    position = axis == 0 ? target[0] : position * Size(data->shape[axis]) + target[axis];
  }
  const Value positions = context.builder.Map(DType::kInt32, updates->shape, position);
  context.Output(
      context.node.String("reduction", "none") == "mean"
          ? ScatterMean(context.builder, data, positions, updates)
          : context.builder.Scatter(data, positions, updates, ReadReduction(context.node)));
}

void LowerScatterElements(LoweringContext& context) {
  const Value data = context.input(0);
  const Value indices = context.input(1);
  const int axis = ir::NormalizeAxis(context.node.Int("axis", 0), data->rank());
  RequireRank(indices, data->rank(), "indices");
  ONNXCL_REQUIRE(indices->shape == context.input(2)->shape, "indices and updates differ in shape");
  for (int other = 0; other < data->rank(); ++other) {
    ONNXCL_REQUIRE(other == axis || indices->shape[other] <= data->shape[other],
                   "indices are larger than the data along axis ", other);
  }
  std::vector<Expr> target = ir::Coordinates(data->rank());
  target[axis] = CheckedIndex(Read(indices), data->shape[axis]);
  OutputScattered(context, target);
}

void LowerScatterND(LoweringContext& context) {
  const Value data = context.input(0);
  const Value indices = context.input(1);
  RequireRankAtLeast(indices, 1, "indices");
  ONNXCL_REQUIRE(indices->shape.back() <= data->rank(), "an index has too many coordinates");
  const auto depth = static_cast<int>(indices->shape.back().Pin());
  const int outer_rank = indices->rank() - 1;
  Shape expected = SubShape(indices->shape, 0, outer_rank);
  expected.insert(expected.end(), data->shape.begin() + depth, data->shape.end());
  ONNXCL_REQUIRE(context.input(2)->shape == expected, "expected updates of shape ",
                 FormatShape(expected), ", not ", FormatShape(context.input(2)->shape));
  std::vector<Expr> target;
  for (int axis = 0; axis < depth; ++axis) {
    std::vector<Expr> entry = ir::Coordinates(outer_rank);
    entry.push_back(ir::IntConstant(DType::kInt32, axis));
    target.push_back(CheckedIndex(ir::Fetch(indices, entry), data->shape[axis]));
  }
  for (int axis = depth; axis < data->rank(); ++axis) {
    target.push_back(ir::Coordinate(outer_rank + axis - depth));
  }
  OutputScattered(context, target);
}

void LowerTensorScatter(LoweringContext& context) {
  Builder& builder = context.builder;
  const Value cache = context.input(0);
  const Value update = context.input(1);
  const std::string mode = context.node.String("mode", "linear");
  ONNXCL_SUPPORTED(mode == "linear" || mode == "circular", "unknown mode '", mode, "'");
  const int axis = ir::NormalizeAxis(context.node.Int("axis", -2), cache->rank());
  RequireRank(update, cache->rank(), "update");
  const Dim capacity = cache->shape[axis];
  const Dim count = update->shape[axis];
  Shape expected = cache->shape;
  expected[axis] = count;
  ONNXCL_REQUIRE(axis > 0 && update->shape == expected && count <= capacity, "an update of shape ",
                 FormatShape(update->shape), " does not fit the cache along axis ", axis);
  if (update->empty()) return context.Output(cache);

  const bool wraps = mode == "circular";
  Value starts = nullptr;
  if (context.has_input(2)) {
    const Expr start = Cast(Read(context.input(2)), DType::kInt64);
    const Expr size = Size(capacity, DType::kInt64);
    const Expr fits = (start >= 0) & (start <= Size(capacity - count, DType::kInt64));
    starts = builder.Map(DType::kInt32, wraps ? (start % size + size) % size : Check(fits, start));
  }
  context.Output(ir::AppendAt(builder, cache, update, starts, capacity,
                              {.axis = axis, .keeps_rest = true, .wraps = wraps}));
}

Shape UnpooledShape(const SourceNode& node, Value x) {
  const ir::Window window = ReadWindow(node, x);
  Shape shape = x->shape;
  for (size_t i = 0; i < window.size.size(); ++i) {
    shape[i + 2] = (shape[i + 2] - 1) * window.strides[i] + window.size[i] - window.pads_begin[i] -
                   window.pads_end[i];
  }
  return shape;
}

// Indices count in the output's shape, as they did in the MaxPool that made them.
void LowerMaxUnpool(LoweringContext& context) {
  Builder& builder = context.builder;
  const Value x = context.input(0);
  const Value indices = context.input(1);
  ONNXCL_REQUIRE(indices->shape == x->shape, "the input and the indices differ in shape");
  const Shape shape = context.has_input(2) ? context.Dims(2) : UnpooledShape(context.node, x);
  const Value zeros = builder.Full(x->dtype, shape, 0);
  const Value positions = builder.Map(DType::kInt32, CheckedIndex(Read(indices), zeros->size()));
  context.Output(builder.Scatter(zeros, positions, x, Combine::kReplace));
}

}  // namespace

OpRows ScatterOps() {
  return {
      Device("Scatter", 9, LowerScatterElements, "axis").Inputs(3).WithStrings(),
      Device("ScatterElements", 11, LowerScatterElements,
             "axis reduction=none|add|mul|min|max|mean")
          .Inputs(3)
          .WithStrings(),
      Device("ScatterND", 11, LowerScatterND, "reduction=none|add|mul|min|max|mean")
          .Inputs(3)
          .WithStrings(),
      Device("TensorScatter", 24, LowerTensorScatter, "axis mode=linear|circular")
          .Inputs(3)
          .WithStrings(),
      Device("MaxUnpool", 9, LowerMaxUnpool, "kernel_shape pads strides").Inputs(3),
  };
}

}  // namespace onnxcl::frontend
