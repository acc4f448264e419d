// Folds Quantize and Dequantize nodes into integer arithmetic, so that tensors stay narrow.

#include <algorithm>
#include <unordered_set>

#include "runtime/ir/rewrite.h"
#include "runtime/passes/passes.h"
#include "runtime/passes/views.h"

namespace onnxcl::passes {
namespace {

using ir::Builder;
using ir::Value;

constexpr int kMostViews = 8;
// Longer sums of 8-bit products could overflow an int32.
constexpr int64_t kMostTerms = 33000;

// (x - zero) * scale, as in DequantizeOp.
struct Quantized {
  Value x;
  Value scale;
  Value zero;
  ir::Quantization how;
};

bool IsByte(Value x) { return x->dtype == DType::kInt8 || x->dtype == DType::kUInt8; }
bool IsScalar(Value x) { return Same(x->size(), 1); }

bool IsPerTensor(const Quantized& q) {
  return q.how.block == 0 && IsScalar(q.scale) && IsScalar(q.zero);
}

bool IsAlongOnly(const Quantized& q, int axis) {
  const auto is_along = [&](Value x) { return Same(x->size(), x->shape[axis]); };
  return q.how.block == 0 && is_along(q.scale) && is_along(q.zero);
}

bool IsConstantAlong(const Quantized& q, int axis) {
  return q.how.block == 0 && Same(q.scale->shape[axis], 1) && Same(q.zero->shape[axis], 1);
}

std::optional<double> ScalarValue(Value x) {
  const auto* constant = x->As<ir::ConstantOp>();
  if (constant == nullptr || !IsScalar(x)) return std::nullopt;
  return constant->tensor.GetDouble(0);
}

// Dequantizing then keeps the order of all levels, and quantizing undoes it.
bool IsOrdinaryScale(Value scale) {
  const double value = ScalarValue(scale).value_or(0);
  return value > 1e-30 && value < 1e30;
}

// One element in place of a constant that repeats it.
Value Compacted(Builder& builder, Value parameter) {
  const auto* constant = parameter->As<ir::ConstantOp>();
  if (constant == nullptr || constant->tensor.size() <= 1) return parameter;
  const Tensor& tensor = constant->tensor;
  for (int64_t i = 1; i < tensor.size(); ++i) {
    if (tensor.GetBits(i) != tensor.GetBits(0)) return parameter;
  }
  Tensor element(tensor.dtype(), Extents(tensor.rank(), 1));
  element.SetBits(0, tensor.GetBits(0));
  return builder.Constant(std::move(element));
}

std::optional<Quantized> ThroughView(Builder& builder, Value view, Quantized q) {
  if (const auto* transpose = view->As<ir::TransposeOp>()) {
    const std::vector<int>& permutation = transpose->permutation;
    q.scale = builder.Transpose(q.scale, permutation);
    q.zero = builder.Transpose(q.zero, permutation);
    q.how.axis = static_cast<int>(std::ranges::find(permutation, q.how.axis) - permutation.begin());
  } else if (IsPerTensor(q)) {
    q.scale = builder.Reshape(q.scale, Shape(view->rank(), 1));
    q.zero = builder.Reshape(q.zero, Shape(view->rank(), 1));
  } else if (view->Is<ir::ReshapeOp>() && q.how.block == 0) {
    q.scale = ReshapeOperand(builder, q.scale, q.x->shape, view->shape);
    q.zero = ReshapeOperand(builder, q.zero, q.x->shape, view->shape);
    if (q.scale == nullptr || q.zero == nullptr) return std::nullopt;
  } else {
    return std::nullopt;
  }
  q.x = WithOperand(builder, view, q.x);
  return q;
}

// The integers behind a Dequantize, or behind views of one.
std::optional<Quantized> AsQuantized(Builder& builder, Value value, int views_left = kMostViews) {
  if (const auto* dequantize = value->As<ir::DequantizeOp>()) {
    Quantized q = {value->inputs[0], value->inputs[1], value->inputs[2], *dequantize};
    if (q.how.block > 0) return q;
    q.scale = Compacted(builder, q.scale);
    q.zero = Compacted(builder, q.zero);
    return q;
  }
  if (!value->is_view() || value->Is<ir::ReinterpretOp>() || views_left == 0) return std::nullopt;
  const std::optional<Quantized> q = AsQuantized(builder, value->inputs[0], views_left - 1);
  return q ? ThroughView(builder, value, *q) : std::nullopt;
}

std::optional<Quantized> AsBytes(Builder& builder, Value value) {
  const std::optional<Quantized> q = AsQuantized(builder, value);
  return q && IsByte(q->x) ? q : std::nullopt;
}

ir::Expr ReadFloat(Value x) { return ir::Cast(ir::Read(x), DType::kFloat32); }

// The real value of integer sums. Fusion makes it, the bias and any Quantize one epilogue.
Value Rescale(Builder& builder, Value node, Value sums, const ir::Expr& scale) {
  Value factor = builder.Map(DType::kFloat32, scale);
  return builder.Map(node->dtype, node->shape, ReadFloat(sums) * ir::Read(factor));
}

Value FoldConv(Builder& builder, Value node, const ir::ConvOp& conv) {
  const std::optional<Quantized> x = AsBytes(builder, node->inputs[0]);
  const std::optional<Quantized> w = AsBytes(builder, node->inputs[1]);
  if (conv.transposed || !x || !w || !IsPerTensor(*x) || !IsAlongOnly(*w, 0)) return nullptr;
  if (Product(Span<Dim>(w->x->shape).subspan(1)) > kMostTerms) return nullptr;
  Value sums = builder.IntegerConv(x->x, w->x, x->zero, w->zero, conv);
  Value channel_scale = builder.AlongAxis(w->scale, 1, node->rank());
  return Rescale(builder, node, sums, ReadFloat(x->scale) * ReadFloat(channel_scale));
}

Value FoldIntegerMatMul(Builder& builder, Value node) {
  const std::optional<Quantized> a = AsBytes(builder, node->inputs[0]);
  const std::optional<Quantized> b = AsBytes(builder, node->inputs[1]);
  const int last = node->rank() - 1;
  if (!a || !b || !IsConstantAlong(*a, last) || !IsConstantAlong(*b, last - 1)) return nullptr;
  if (a->x->shape[last] > kMostTerms) return nullptr;
  Value sums = builder.IntegerMatMul(a->x, b->x, a->zero, b->zero);
  return Rescale(builder, node, sums, ReadFloat(a->scale) * ReadFloat(b->scale));
}

Value FoldQuantizedWeights(Builder& builder, Value node) {
  Value weights = node->inputs[1];
  if (!weights->is_constant || ComputeType(node->dtype) != DType::kFloat32) return nullptr;
  if (IsBatchReshape(weights)) weights = weights->inputs[0];
  const std::optional<Quantized> b = AsQuantized(builder, weights);
  if (!b || weights->rank() != 2 || Bits(b->x->dtype) < 4 || Bits(b->x->dtype) > 8) return nullptr;
  const bool is_blocked = b->how.block > 0 && b->how.axis == 0;
  if (!is_blocked && !IsConstantAlong(*b, 0)) return nullptr;
  const int64_t block = is_blocked ? b->how.block : weights->shape[0].Pin();
  return builder.BlockQuantizedMatMul(node->inputs[0], b->x, b->scale, b->zero, block);
}

bool EveryWindowMeetsInput(const ir::Window& window) {
  for (size_t i = 0; i < window.size.size(); ++i) {
    const int64_t most = window.dilations[i] == 1 ? window.size[i] - 1 : 0;
    for (const Dim pad : {window.pads_begin[i], window.pads_end[i]}) {
      if (pad < 0 || pad > most) return false;
    }
  }
  return true;
}

// The sum of each window is a depthwise convolution with ones.
Value FoldAveragePool(Builder& builder, Value node, const ir::PoolOp& pool, const Quantized& q) {
  const Dim channels = node->shape[1];
  const int64_t taps = ElementCount(pool.window.size);
  if (!channels.is_constant() || taps > kMostTerms) return nullptr;
  // A last partial window is the only difference that a ceil_mode makes.
  if (!SameShape(builder.Pool(node->inputs[0], pool)->shape, node->shape)) return nullptr;
  Shape filter = ToShape(pool.window.size);
  filter.insert(filter.begin(), {channels, 1});
  Value sums = builder.IntegerConv(q.x, builder.Full(DType::kInt8, filter, 1), q.zero, nullptr,
                                   {.window = pool.window, .groups = channels.Pin()});
  const auto is_zero = [](Dim pad) { return Same(pad, 0); };
  if (pool.kind == ir::PoolOp::Kind::kAverageWithPads ||
      (std::ranges::all_of(pool.window.pads_begin, is_zero) &&
       std::ranges::all_of(pool.window.pads_end, is_zero))) {
    return Rescale(builder, node, sums, ReadFloat(q.scale) / taps);
  }
  Shape plane = q.x->shape;
  plane[0] = plane[1] = 1;
  Value counts =
      builder.Pool(builder.Full(DType::kFloat32, plane, 1), {ir::PoolOp::Kind::kSum, pool.window});
  return Rescale(builder, node, sums, ReadFloat(q.scale) / ir::Read(counts));
}

Value FoldPool(Builder& builder, Value node, const ir::PoolOp& pool) {
  const std::optional<Quantized> q = AsBytes(builder, node->inputs[0]);
  if (!q || !IsPerTensor(*q) || !EveryWindowMeetsInput(pool.window)) return nullptr;
  if (pool.kind == ir::PoolOp::Kind::kSum) return nullptr;
  if (pool.kind != ir::PoolOp::Kind::kMax) return FoldAveragePool(builder, node, pool, *q);
  if (!IsOrdinaryScale(q->scale)) return nullptr;
  return builder.Dequantize(WithOperand(builder, node, q->x), q->scale, q->zero, {}, node->dtype);
}

// Quantizes `value` by cancelling a Dequantize, or before a Concat so that its parts are stored
// narrow. Null if neither applies.
Value QuantizeEarly(Builder& builder, Value value, Value scale, Value zero, int steps_left) {
  const std::optional<Quantized> q = AsBytes(builder, value);
  if (q && value->dtype == DType::kFloat32 && IsPerTensor(*q) && q->x->dtype == zero->dtype &&
      ScalarValue(q->scale) == ScalarValue(scale) && ScalarValue(q->zero) == ScalarValue(zero)) {
    return q->x;
  }
  if (value->uses != 1 || steps_left == 0) return nullptr;
  if (IsRearrangement(value)) {
    Value inner = QuantizeEarly(builder, value->inputs[0], scale, zero, steps_left - 1);
    return inner == nullptr ? nullptr : WithOperand(builder, value, inner);
  }
  const auto* concat = value->As<ir::ConcatOp>();
  if (concat == nullptr) return nullptr;
  std::vector<Value> parts;
  for (Value part : value->inputs) {
    Value early = QuantizeEarly(builder, part, scale, zero, steps_left - 1);
    parts.push_back(early != nullptr ? early : builder.Quantize(part, scale, zero, {}));
  }
  return builder.Concat(parts, concat->axis);
}

Value FoldQuantize(Builder& builder, Value node) {
  Value scale = node->inputs[1];
  Value zero = node->inputs[2];
  if (!IsByte(node) || !IsOrdinaryScale(scale) || !ScalarValue(zero)) return nullptr;
  return QuantizeEarly(builder, node->inputs[0], scale, zero, kMostViews);
}

bool IsIntegerProduct(Value node) {
  if (const auto* conv = node->As<ir::ConvOp>()) return conv->integer;
  const auto* matmul = node->As<ir::MatMulOp>();
  return matmul != nullptr && matmul->form == ir::MatMulOp::Form::kInteger;
}

// Kernels skip the correction for a zero point that is one constant 0.
Value CompactZeroPoints(Builder& builder, Value node) {
  if (!IsIntegerProduct(node)) return nullptr;
  ir::Node compact = *node;
  for (const int i : {2, 3}) compact.inputs[i] = Compacted(builder, node->inputs[i]);
  return compact.inputs == node->inputs ? nullptr : builder.graph().Add(std::move(compact));
}

Value Fold(Builder& builder, Value node) {
  if (const auto* conv = node->As<ir::ConvOp>()) return FoldConv(builder, node, *conv);
  if (const auto* matmul = node->As<ir::MatMulOp>()) {
    if (matmul->form != ir::MatMulOp::Form::kPlain) return nullptr;
    Value integer = FoldIntegerMatMul(builder, node);
    return integer != nullptr ? integer : FoldQuantizedWeights(builder, node);
  }
  if (const auto* pool = node->As<ir::PoolOp>()) return FoldPool(builder, node, *pool);
  return node->Is<ir::QuantizeOp>() ? FoldQuantize(builder, node) : nullptr;
}

Value QuantizeByReciprocal(Builder& builder, Value node) {
  Value scale = node->inputs[1];
  if (!IsByte(node) || !IsOrdinaryScale(scale) || !IsScalar(node->inputs[2])) return nullptr;
  const ir::Expr reciprocal = ir::Read(builder.Scalar(DType::kFloat32, 1 / *ScalarValue(scale)));
  const ir::Expr level = ir::Round(ReadFloat(node->inputs[0]) * reciprocal);
  return builder.Map(node->dtype, node->shape, level + ReadFloat(node->inputs[2]));
}

// Sums made by this pass round differently from the model's anyway, so what is quantized in their
// epilogues need not pay for an exact division.
void AvoidDivisions(ir::Graph& graph, int first_new_id) {
  std::unordered_set<Value> in_epilogue;
  ir::Rewrite(graph, [&](Builder& builder, Value node) -> Value {
    const bool is_elementwise =
        node->Is<ir::MapOp>() || node->Is<ir::QuantizeOp>() || node->Is<ir::DequantizeOp>();
    const bool is_new_sum = IsIntegerProduct(node) && node->id >= first_new_id;
    const auto continues = [&](Value input) { return in_epilogue.contains(input); };
    if (!is_new_sum && !(is_elementwise && std::ranges::any_of(node->inputs, continues))) {
      return nullptr;
    }
    Value faster = node->Is<ir::QuantizeOp>() ? QuantizeByReciprocal(builder, node) : nullptr;
    in_epilogue.insert(faster != nullptr ? faster : node);
    return faster;
  });
}

}  // namespace

void FoldQuantization(ir::Graph& graph) {
  ir::Rewrite(graph, CompactZeroPoints);
  const int first_new_id = graph.node_count();
  ir::Rewrite(graph, Fold);
  AvoidDivisions(graph, first_new_id);
}

}  // namespace onnxcl::passes
