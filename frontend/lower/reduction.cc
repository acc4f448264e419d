#include <limits>

#include "frontend/lower/common.h"
#include "frontend/lower/families.h"

namespace onnxcl::frontend {
namespace {

using ir::Combine;
using Gives = ir::ReduceOp::Gives;
using Axes = std::vector<int>;
// The reduced axes stay.
using Reducer = Value (*)(Builder& builder, Value x, const Axes& axes);

void OutputReduced(LoweringContext& c, Value reduced, const Axes& axes) {
  c.Output(c.node.Flag("keepdims", true) ? reduced : DropAxes(c.builder, reduced, axes));
}

template <Reducer kReducer>
void Reduce(LoweringContext& c) {
  Value x = c.input(0);
  Axes axes = NormalizeAxes(c.IntsFromInputOrAttribute(1, "axes").value_or(Extents()), x->rank());
  if (axes.empty() && !c.node.Flag("noop_with_empty_axes")) axes = AxisRange(0, x->rank());
  OutputReduced(c, kReducer(c.builder, x, axes), axes);
}

template <Combine kCombine>
Value Plain(Builder& builder, Value x, const Axes& axes) {
  return builder.Reduce(x, kCombine, axes);
}

// Terms and sum are held in the compute type, where they do not overflow.
Expr SumOf(Builder& builder, const Expr& term, const Axes& axes) {
  return Read(builder.Reduce(builder.Map(term.dtype(), term), Combine::kSum, axes));
}

Expr AsFloat(const Expr& x) { return IsFloat(x.dtype()) ? x : Cast(x, DType::kFloat32); }

Value Mean(Builder& builder, Value x, const Axes& axes) { return builder.Mean(x, axes); }

Value L1(Builder& builder, Value x, const Axes& axes) {
  return builder.Map(x->dtype, SumOf(builder, Abs(Read(x)), axes));
}

Value SumSquare(Builder& builder, Value x, const Axes& axes) {
  return builder.Map(x->dtype, SumOf(builder, Read(x) * Read(x), axes));
}

// A float32 root has only 24 good bits. One Newton step brings it to the floor or one above.
Expr IntegerRoot(const Expr& square) {
  const Expr guess = Cast(Sqrt(AsFloat(square)), square.dtype());
  const Expr root = (guess + square / guess) / 2;
  return root - Cast(root > square / root, square.dtype());
}

Value L2(Builder& builder, Value x, const Axes& axes) {
  if (IsFloat(x->dtype)) {
    return builder.Map(x->dtype, Sqrt(SumOf(builder, Read(x) * Read(x), axes)));
  }
  const Expr wide = Cast(Read(x), IsSignedInteger(x->dtype) ? DType::kInt64 : DType::kUInt64);
  return builder.Map(x->dtype, IntegerRoot(SumOf(builder, wide * wide, axes)));
}

Value LogSum(Builder& builder, Value x, const Axes& axes) {
  return builder.Map(x->dtype, Log(AsFloat(SumOf(builder, Read(x), axes))));
}

Value LogSumExp(Builder& builder, Value x, const Axes& axes) {
  if (IsInteger(x->dtype)) {
    // The largest element stays an integer, which a float could not hold.
    const Expr top = Read(builder.Reduce(x, Combine::kMax, axes));
    const Expr sum = SumOf(builder, Exp(-Abs(AsFloat(top - Read(x)))), axes);
    return builder.Map(x->dtype, top + Cast(Max(Log(sum), 0), x->dtype));
  }
  const Expr largest = Read(builder.Reduce(x, Combine::kMax, axes));
  const Expr shift = Select(Abs(largest) < std::numeric_limits<double>::infinity(), largest, 0);
  return builder.Map(x->dtype, Log(SumOf(builder, Exp(Read(x) - shift), axes)) + shift);
}

template <Combine kCombine>
void ArgExtreme(LoweringContext& c) {
  Value x = c.input(0);
  const Axes axes = {ir::NormalizeAxis(c.node.Int("axis", 0), x->rank())};
  const Gives gives = c.node.Flag("select_last_index") ? Gives::kLastIndex : Gives::kFirstIndex;
  OutputReduced(c, c.builder.Reduce(x, kCombine, axes, gives), axes);
}

// Before opset 13, all the axes from `axis` on count as one.
Axes SoftmaxAxes(LoweringContext& c) {
  const int rank = c.input(0)->rank();
  const bool is_old = c.opset() < 13;
  const int axis = ir::NormalizeAxis(c.node.Int("axis", is_old && rank > 1 ? 1 : -1), rank);
  return AxisRange(axis, is_old ? rank : axis + 1);
}

void Softmax(LoweringContext& c) { c.Output(c.builder.Softmax(c.input(0), SoftmaxAxes(c))); }
void LogSoftmax(LoweringContext& c) {
  c.Output(c.builder.Softmax(c.input(0), SoftmaxAxes(c), true));
}

void Hardmax(LoweringContext& c) {
  Value x = c.input(0);
  if (x->empty()) return c.Output(x);
  const Axes axes = SoftmaxAxes(c);
  Expr position = ir::IntConstant(DType::kInt32, 0);
  for (const int axis : axes) position = position * ir::Size(x->shape[axis]) + ir::Coordinate(axis);
  const Expr first = Read(c.builder.Reduce(x, Combine::kMax, axes, Gives::kFirstIndex));
  c.Output(c.builder.Map(x->dtype, x->shape, Equal(position, Cast(first, DType::kInt32))));
}

}  // namespace

OpRows ReductionOps() {
  constexpr std::string_view kReduce = "axes keepdims noop_with_empty_axes";
  constexpr std::string_view kArg = "axis keepdims select_last_index";
  return {
      Device("ReduceSum", 1, Reduce<Plain<Combine::kSum>>, kReduce).Inputs(2),
      Device("ReduceProd", 1, Reduce<Plain<Combine::kProduct>>, kReduce).Inputs(2),
      Device("ReduceMin", 1, Reduce<Plain<Combine::kMin>>, kReduce).Inputs(2),
      Device("ReduceMax", 1, Reduce<Plain<Combine::kMax>>, kReduce).Inputs(2),
      Device("ReduceMean", 1, Reduce<Mean>, kReduce).Inputs(2),
      Device("ReduceL1", 1, Reduce<L1>, kReduce).Inputs(2),
      Device("ReduceL2", 1, Reduce<L2>, kReduce).Inputs(2),
      Device("ReduceSumSquare", 1, Reduce<SumSquare>, kReduce).Inputs(2),
      Device("ReduceLogSum", 1, Reduce<LogSum>, kReduce).Inputs(2),
      Device("ReduceLogSumExp", 1, Reduce<LogSumExp>, kReduce).Inputs(2),
      Device("ArgMin", 1, ArgExtreme<Combine::kMin>, kArg),
      Device("ArgMax", 1, ArgExtreme<Combine::kMax>, kArg),
      Device("Softmax", 1, Softmax, "axis"),
      Device("LogSoftmax", 1, LogSoftmax, "axis"),
      Device("Hardmax", 1, Hardmax, "axis"),
  };
}

}  // namespace onnxcl::frontend
