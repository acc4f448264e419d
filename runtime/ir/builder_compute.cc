// The Builder's reductions, products and windows.

#include <algorithm>
#include <limits>

#include "runtime/base/error.h"
#include "runtime/ir/builder.h"
#include "runtime/ir/window.h"

namespace onnxcl::ir {
namespace {

std::vector<int> SortedAxes(std::vector<int> axes, int rank) {
  for (int& axis : axes) axis = NormalizeAxis(axis, rank);
  std::sort(axes.begin(), axes.end());
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return axes;
}

void RequireFloat(Value x) {
  ONNXCL_REQUIRE(IsFloat(x->dtype), "expected floats, not ", Name(x->dtype));
}

void RequireAlike(Value a, Value b) {
  ONNXCL_REQUIRE(ComputeType(a->dtype) == ComputeType(b->dtype),
                 "operands differ in type: ", Name(a->dtype), " and ", Name(b->dtype));
}

void RequireByte(Value x, Value zero) {
  ONNXCL_REQUIRE(x->dtype == DType::kInt8 || x->dtype == DType::kUInt8,
                 "expected 8-bit integers, not ", Name(x->dtype));
  RequireAlike(x, zero);
}

void RequireShape(Value x, const Shape& shape, const char* role) {
  ONNXCL_REQUIRE(x->shape == shape, role, " must be ", FormatShape(shape), ", not ",
                 FormatShape(x->shape));
}

void CompleteWindow(Window& window, Value x) {
  ONNXCL_REQUIRE(x->rank() >= 3, "expected batch, channel and spatial axes, not ",
                 FormatShape(x->shape));
  const size_t rank = x->rank() - 2;
  if (window.strides.empty()) window.strides.assign(rank, 1);
  if (window.dilations.empty()) window.dilations.assign(rank, 1);
  if (window.pads_begin.empty()) window.pads_begin.assign(rank, 0);
  if (window.pads_end.empty()) window.pads_end.assign(rank, 0);
  ONNXCL_REQUIRE(window.size.size() == rank && window.strides.size() == rank &&
                     window.dilations.size() == rank && window.pads_begin.size() == rank &&
                     window.pads_end.size() == rank,
                 "kernel shape, strides, dilations and pads must cover ", rank, " spatial axes");
  CheckWindow(window);
}

Dim Reach(const Window& window, int i) { return (window.size[i] - 1) * window.dilations[i] + 1; }

Dim WindowCount(const Window& window, int i, Dim extent, bool ceil_mode) {
  const int64_t stride = window.strides[i];
  const Dim room = extent + window.pads_begin[i] + window.pads_end[i] - Reach(window, i);
  Dim count = (ceil_mode ? CeilDiv(room, stride) : room / stride) + 1;
  if (ceil_mode) count = std::min(count, CeilDiv(extent + window.pads_begin[i], stride));
  ONNXCL_REQUIRE(count >= 0, "a window of ", Reach(window, i).actual(),
                 " does not fit an input extent of ", extent.actual());
  return count;
}

}  // namespace

Expr IdentityOf(Combine combine, DType dtype) {
  if (combine != Combine::kMin && combine != Combine::kMax) {
    return IntConstant(dtype, combine == Combine::kProduct ? 1 : 0);
  }
  const bool highest = combine == Combine::kMin;
  if (dtype == DType::kBool) return IntConstant(dtype, highest ? 1 : 0);
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return FloatConstant(dtype, highest ? kInfinity : -kInfinity);
}

Value Builder::Reduce(Value x, Combine combine, std::vector<int> axes, ReduceOp::Gives gives) {
  axes = SortedAxes(std::move(axes), x->rank());
  Shape shape = x->shape;
  for (const int axis : axes) shape[axis] = 1;
  const bool gives_value = gives == ReduceOp::Gives::kValue;
  const DType dtype = gives_value ? x->dtype : DType::kInt64;
  if (x->empty()) {
    ONNXCL_REQUIRE(gives_value || Product(shape) == 0, "an empty axis has no extreme element");
    return Map(dtype, std::move(shape), IdentityOf(combine, dtype));
  }
  if (SameShape(shape, x->shape)) return gives_value ? x : Full(dtype, std::move(shape), 0);
  return Make(ReduceOp{combine, std::move(axes), gives}, {x}, dtype, std::move(shape));
}

Value Builder::Mean(Value x, std::vector<int> axes) {
  axes = SortedAxes(std::move(axes), x->rank());
  Dim count = 1;
  for (const int axis : axes) count *= x->shape[axis];
  const DType compute = ComputeType(x->dtype);
  Value sum = Reduce(Cast(x, compute), Combine::kSum, std::move(axes));
  return Map(x->dtype, Read(sum) / Size(count, compute));
}

Value Builder::Prefix(Value x, PrefixOp op) {
  op.axis = NormalizeAxis(op.axis, x->rank());
  return Make(op, {x}, x->dtype, x->shape);
}

Value Builder::Sort(Value x, int axis, bool descending, Dim count) {
  axis = NormalizeAxis(axis, x->rank());
  ONNXCL_REQUIRE(count >= 0 && count <= x->shape[axis], "cannot take ", count.actual(), " of ",
                 x->shape[axis].actual(), " elements");
  Shape shape = x->shape;
  shape[axis] = count;
  return Make(SortOp{axis, descending}, {x}, DType::kInt64, std::move(shape));
}

Value Builder::Softmax(Value x, std::vector<int> axes, bool log) {
  RequireFloat(x);
  return Make(SoftmaxOp{SortedAxes(std::move(axes), x->rank()), log}, {x}, x->dtype, x->shape);
}

Value Builder::Norm(Value x, std::vector<int> axes, float epsilon, bool center) {
  RequireFloat(x);
  return Make(NormOp{SortedAxes(std::move(axes), x->rank()), epsilon, center}, {x}, x->dtype,
              x->shape);
}

Value Builder::MakeMatMul(MatMulOp op, std::vector<Value> inputs, DType dtype) {
  const Span<Dim> a = inputs[0]->shape;
  const Span<Dim> b = inputs[1]->shape;
  ONNXCL_REQUIRE(a.size() >= 2 && b.size() >= 2 && a.back() == b[b.size() - 2],
                 "cannot multiply matrices of ", FormatShape(a), " and ", FormatShape(b));
  Shape shape = BroadcastShapes(a.first(a.size() - 2), b.first(b.size() - 2));
  shape.insert(shape.end(), {a[a.size() - 2], b.back()});
  if (Same(a.back(), 0)) return Full(dtype, std::move(shape), 0);
  if (op.form != MatMulOp::Form::kBlockQuantized) {
    for (Value& input : inputs) input = ToRank(input, static_cast<int>(shape.size()));
  }
  for (size_t i = 2; op.form == MatMulOp::Form::kInteger && i < 4; ++i) {
    Shape allowed = shape;
    allowed[shape.size() + 1 - i] = 1;
    ONNXCL_REQUIRE(BroadcastShapes(allowed, inputs[i]->shape) == allowed, "a zero point of ",
                   FormatShape(inputs[i]->shape), " does not broadcast to ", FormatShape(allowed));
  }
  return Make(op, std::move(inputs), dtype, std::move(shape));
}

Value Builder::MatMul(Value a, Value b) {
  RequireAlike(a, b);
  ONNXCL_REQUIRE(IsFloat(a->dtype) || Bits(a->dtype) >= 32, "cannot multiply ", Name(a->dtype));
  return MakeMatMul({}, {a, b}, a->dtype);
}

Value Builder::IntegerMatMul(Value a, Value b, Value a_zero, Value b_zero) {
  if (a_zero == nullptr) a_zero = Scalar(a->dtype, 0);
  if (b_zero == nullptr) b_zero = Scalar(b->dtype, 0);
  RequireByte(a, a_zero);
  RequireByte(b, b_zero);
  return MakeMatMul({MatMulOp::Form::kInteger}, {a, b, a_zero, b_zero}, DType::kInt32);
}

Value Builder::BlockQuantizedMatMul(Value a, Value b, Value scale, Value zero, int64_t block) {
  RequireFloat(a);
  RequireFloat(scale);
  ONNXCL_REQUIRE(b->rank() == 2 && IsInteger(b->dtype) && Bits(b->dtype) <= 8 && block > 0,
                 "block-quantized weights must be a matrix of small integers");
  const Shape blocks = {CeilDiv(b->shape[0], block), b->shape[1]};
  if (zero == nullptr) zero = Scalar(DType::kFloat32, 0);
  return MakeMatMul({MatMulOp::Form::kBlockQuantized, block},
                    {a, b, Broadcast(scale, blocks), Broadcast(zero, blocks)}, a->dtype);
}

Value Builder::MakeConv(ConvOp op, std::vector<Value> inputs, DType dtype) {
  Value x = inputs[0];
  Value w = inputs[1];
  ONNXCL_REQUIRE(x->rank() == w->rank() && w->rank() >= 3, "weights of ", FormatShape(w->shape),
                 " do not fit an input of ", FormatShape(x->shape));
  const Extents size = Pin(Span<Dim>(w->shape).subspan(2));
  ONNXCL_REQUIRE(op.window.size.empty() || op.window.size == size,
                 "kernel_shape differs from the weights' ", FormatExtents(size));
  op.window.size = size;
  CompleteWindow(op.window, x);
  ONNXCL_REQUIRE(op.groups > 0 && w->shape[0] % op.groups == 0 &&
                     x->shape[1] == (op.transposed ? w->shape[0] : w->shape[1] * op.groups),
                 "weights of ", FormatShape(w->shape), " in ", op.groups,
                 " groups do not fit an input of ", FormatShape(x->shape));
  Shape shape = {x->shape[0], op.transposed ? w->shape[1] * op.groups : w->shape[0]};
  const Window& window = op.window;
  for (int i = 0; i + 2 < x->rank(); ++i) {
    const Dim extent = x->shape[i + 2];
    shape.push_back(op.transposed ? (extent - 1) * window.strides[i] + Reach(window, i) -
                                        window.pads_begin[i] - window.pads_end[i]
                                  : WindowCount(window, i, extent, false));
  }
  if (x->empty()) return Full(dtype, std::move(shape), 0);
  if (op.integer) {
    ONNXCL_REQUIRE(
        inputs[2]->size() == 1 && (inputs[3]->size() == 1 || inputs[3]->size() == shape[1]),
        "zero points must be scalars or, for the weights, one for each output channel");
  }
  return Make(std::move(op), std::move(inputs), dtype, std::move(shape));
}

Value Builder::Conv(Value x, Value w, ConvOp op) {
  RequireFloat(x);
  RequireAlike(x, w);
  op.integer = false;
  return MakeConv(std::move(op), {x, w}, x->dtype);
}

Value Builder::IntegerConv(Value x, Value w, Value x_zero, Value w_zero, ConvOp op) {
  if (x_zero == nullptr) x_zero = Scalar(x->dtype, 0);
  if (w_zero == nullptr) w_zero = Scalar(w->dtype, 0);
  RequireByte(x, x_zero);
  RequireByte(w, w_zero);
  op.integer = true;
  return MakeConv(std::move(op),
                  {x, w, Reshape(x_zero, {x_zero->size()}), Reshape(w_zero, {w_zero->size()})},
                  DType::kInt32);
}

Value Builder::Pool(Value x, PoolOp op, bool ceil_mode) {
  CompleteWindow(op.window, x);
  Shape shape = {x->shape[0], x->shape[1]};
  for (int i = 0; i + 2 < x->rank(); ++i) {
    shape.push_back(WindowCount(op.window, i, x->shape[i + 2], ceil_mode));
  }
  if (x->empty()) {
    const Combine combine = op.kind == PoolOp::Kind::kMax ? Combine::kMax : Combine::kSum;
    return Map(x->dtype, std::move(shape), IdentityOf(combine, x->dtype));
  }
  return Make(std::move(op), {x}, x->dtype, std::move(shape));
}

Value Builder::Attention(Value q, Value k, Value v, const Expr& score, Value range, Value sink,
                         bool nan_is_zero) {
  RequireFloat(q);
  for (Value factor : {k, v}) RequireAlike(q, factor);
  // Only for its checks and its shape: nothing reads it.
  const Shape domain = MatMul(q, k)->shape;
  ONNXCL_REQUIRE(v->rank() == q->rank() && v->shape.end()[-2] == domain.back(), "values of ",
                 FormatShape(v->shape), " do not fit scores of ", FormatShape(domain));
  std::vector<Value> operands = {q, Cast(k, q->dtype), Cast(v, q->dtype)};
  for (Value operand : {range, sink}) {
    if (operand != nullptr) operands.push_back(ToRank(operand, q->rank()));
  }
  Node node{.op = AttentionOp{nan_is_zero, range != nullptr, sink != nullptr},
            .inputs = std::vector<Value>(operands.size()),
            .dtype = q->dtype,
            .shape = domain,
            .domain = domain,
            .origins = origins_};
  node.shape.back() = v->shape.back();
  node.prologue = Attach(score, node.inputs);
  std::ranges::copy(operands, node.inputs.begin());
  return graph_.Add(std::move(node));
}

Value Builder::Recurrent(RecurrentOp op, Value gates, Value weights, Value initial_h,
                         Value initial_c, Value extra, Value lengths) {
  RequireFloat(gates);
  ONNXCL_REQUIRE(gates->rank() == 4 && weights->rank() == 3, "bad ranks for a recurrent layer");
  const int cell = static_cast<int>(op.cell);
  const int gate_count = op.cell == RecurrentOp::Cell::kRnn ? 1 : cell + 2;
  const auto directions = static_cast<int64_t>(op.reversed.size());
  ONNXCL_REQUIRE(op.activations.size() == directions * (cell + 1), "wrong number of activations");
  const Dim steps = gates->shape[0];
  const Dim batch = gates->shape[2];
  const Dim units = weights->shape[2];
  RequireShape(gates, {steps, directions, batch, units * gate_count}, "the projected input");
  RequireShape(weights, {directions, units * gate_count, units}, "the recurrent weights");
  RequireShape(extra, {directions, units * 3}, "the peepholes");
  RequireShape(lengths, {batch}, "the sequence lengths");
  for (Value state : {initial_h, initial_c}) {
    RequireShape(state, {directions, batch, units}, "an initial state");
  }
  for (Value operand : {weights, initial_h, initial_c, extra}) RequireAlike(gates, operand);
  if (Same(steps, 0)) return Concat({Unsqueeze(initial_h, 0), Unsqueeze(initial_c, 0)}, 0);
  return Make(std::move(op),
              {gates, weights, initial_h, initial_c, extra, Cast(lengths, DType::kInt32)},
              gates->dtype, {steps + 2, directions, batch, units});
}

}  // namespace onnxcl::ir
