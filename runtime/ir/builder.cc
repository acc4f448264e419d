// Node creation, folding, and the elementwise primitives.

#include "runtime/ir/builder.h"

#include <algorithm>

#include "runtime/base/error.h"
#include "runtime/base/tensor_limits.h"

namespace onnxcl::ir {
namespace {

// Larger constants are left to the device, which is faster and does not grow the host's memory.
constexpr int64_t kMostFoldedElements = 4096;
// Indices are checked when folded. On the device that check would have to be part of every run.
constexpr int64_t kMostFoldedIndices = 1 << 16;

bool HasStaticAttributes(const Op& op) {
  const auto is_static = [](const Window& window) {
    return IsStatic(window.pads_begin) && IsStatic(window.pads_end);
  };
  if (const auto* map = std::get_if<MapOp>(&op)) {
    const std::vector<const ExprNode*> parts = PostOrder(map->expr);
    return std::all_of(parts.begin(), parts.end(),
                       [](const ExprNode* part) { return part->size.is_constant(); });
  }
  if (const auto* slice = std::get_if<SliceOp>(&op)) return IsStatic(slice->starts);
  if (const auto* conv = std::get_if<ConvOp>(&op)) return is_static(conv->window);
  if (const auto* pool = std::get_if<PoolOp>(&op)) return is_static(pool->window);
  return !std::holds_alternative<InputOp>(op);
}

bool IsFoldable(const Node& node) {
  const auto is_small = [](const Node& x) {
    const bool may_index = x.dtype == DType::kInt64 || x.dtype == DType::kInt32;
    return x.size().nominal() <= (may_index ? kMostFoldedIndices : kMostFoldedElements);
  };
  return node.is_constant && !node.Is<ConstantOp>() && !node.Is<DequantizeOp>() && is_small(node) &&
         std::all_of(node.inputs.begin(), node.inputs.end(),
                     [&](Value input) { return input->Is<ConstantOp>() && is_small(*input); });
}

// The formula of a tensor whose elements are all one number; empty for others.
Expr UniformElement(Value x) {
  if (x->empty()) return FloatConstant(x->dtype, 0);
  while (x->is_view() && !x->Is<ReinterpretOp>()) x = x->inputs[0];
  if (const auto* constant = x->As<ConstantOp>(); constant && constant->tensor.size() == 1) {
    return ElementConstant(constant->tensor);
  }
  if (const auto* map = x->As<MapOp>(); map && map->expr->op == ExprOp::kConstant) {
    return Cast(map->expr, x->dtype);
  }
  return {};
}

Expr SimplifyAccess(const Expr& x) {
  if (x->source == nullptr) return {};
  if (Expr element = UniformElement(x->source); !element.empty()) {
    // The coordinates may hold range checks, which must still run.
    const bool checks = x->op == ExprOp::kFetch && Contains(x, ExprOp::kCheck);
    ONNXCL_REQUIRE(!checks || !x->source->empty(), "index out of range: the tensor is empty");
    return checks ? Expr() : element;
  }
  if (x->op == ExprOp::kRead && x->source->Is<BroadcastOp>()) return Read(x->source->inputs[0]);
  return {};
}

Expr QuantizationParameter(const Node& node, const Quantization& how, int input) {
  Value parameter = node.inputs[input];
  if (how.block == 0) return Read(parameter);
  std::vector<Expr> at = Coordinates(node.rank());
  at[how.axis] = at[how.axis] / how.block;
  return Fetch(parameter, std::move(at));
}

}  // namespace

Shape BroadcastShapes(Span<Dim> a, Span<Dim> b) {
  const Span<Dim> longer = a.size() >= b.size() ? a : b;
  const Span<Dim> shorter = a.size() >= b.size() ? b : a;
  Shape shape(longer.begin(), longer.end());
  for (size_t i = 0; i < shorter.size(); ++i) {
    Dim& extent = shape[longer.size() - shorter.size() + i];
    if (Same(extent, shorter[i]) || shorter[i] == 1) continue;
    ONNXCL_REQUIRE(extent == 1 || extent == shorter[i], "shapes ", FormatShape(a), " and ",
                   FormatShape(b), " do not broadcast");
    if (extent == 1 || shorter[i].is_constant()) extent = shorter[i];
  }
  return shape;
}

int NormalizeAxis(int64_t axis, int rank) {
  ONNXCL_REQUIRE(axis >= -rank && axis < rank, "axis ", axis, " is out of range for rank ", rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Shape Builder::Checked(Shape shape, DType dtype) const {
  for (Dim& extent : shape) {
    if (extent < 2) extent = extent.Pin();
  }
  CheckTensorLimits(dtype, Actuals(shape), graph_.limits());
  return shape;
}

Value Builder::Make(Op op, std::vector<Value> inputs, DType dtype, Shape shape) {
  if (graph_.node_count() >= graph_.limits().max_nodes) {
    Fail(ErrorKind::kLimit, "the graph has more than ", graph_.limits().max_nodes, " nodes");
  }
  Node node{.op = std::move(op),
            .inputs = std::move(inputs),
            .dtype = dtype,
            .shape = Checked(std::move(shape), dtype),
            .origins = origins_};
  if (!node.Is<InputOp>() && !node.Is<ConstantOp>()) {
    ONNXCL_SUPPORTED(dtype != DType::kString, "this op does not take strings");
    if (node.empty()) {
      if (IsStatic(node.shape)) return Constant(Tensor(dtype, Actuals(node.shape)));
      node.op = MapOp{FloatConstant(dtype, 0)};
      node.inputs.clear();
    }
  }
  node.is_constant =
      IsStatic(node.shape) &&
      std::all_of(node.inputs.begin(), node.inputs.end(), [](Value x) { return x->is_constant; }) &&
      HasStaticAttributes(node.op);
  if (IsFoldable(node)) {
    std::vector<Tensor> operands;
    for (Value input : node.inputs) operands.push_back(input->As<ConstantOp>()->tensor);
    return Constant(graph_.evaluator()(node, operands, {}));
  }
  return graph_.Add(std::move(node));
}

Value Builder::Input(DType dtype, Shape shape) {
  const int index = static_cast<int>(graph_.inputs.size());
  return graph_.inputs.emplace_back(Make(InputOp{index}, {}, dtype, std::move(shape)));
}

Value Builder::Constant(Tensor tensor) {
  const DType dtype = tensor.dtype();
  Shape shape = ToShape(tensor.extents());
  return Make(ConstantOp{std::move(tensor)}, {}, dtype, std::move(shape));
}

Value Builder::Scalar(DType dtype, double value) {
  return Constant(Tensor::FromDoubles(dtype, {}, {value}));
}

Value Builder::Full(DType dtype, Shape shape, double value) {
  return Map(dtype, std::move(shape), FloatConstant(dtype, value));
}

Value Builder::FromDims(Span<Dim> values, DType dtype) {
  const auto count = static_cast<int64_t>(values.size());
  if (IsStatic(values)) return Constant(Tensor::FromInts(dtype, {count}, Actuals(values)));
  Expr element = Size(values.back(), DType::kInt64);
  for (int64_t i = count - 2; i >= 0; --i) {
    element = Select(Equal(Coordinate(0), i), Size(values[i], DType::kInt64), element);
  }
  return Map(dtype, {count}, element);
}

Value Builder::Map(DType dtype, const Expr& expr) {
  Shape shape;
  for (const ExprNode* part : PostOrder(expr)) {
    if (part->op == ExprOp::kRead) shape = BroadcastShapes(shape, part->source->shape);
  }
  return Map(dtype, std::move(shape), expr);
}

Value Builder::Map(DType dtype, Shape shape, const Expr& expr) {
  shape = Checked(std::move(shape), dtype);
  for (const ExprNode* part : PostOrder(expr)) {
    ONNXCL_ASSERT(part->op != ExprOp::kCoordinate || part->index < shape.size());
    if (part->op != ExprOp::kRead) continue;
    ONNXCL_REQUIRE(BroadcastShapes(shape, part->source->shape) == shape, "shape ",
                   FormatShape(part->source->shape), " does not broadcast to ", FormatShape(shape));
  }
  if (Product(shape) == 0) return Make(MapOp{}, {}, dtype, std::move(shape));
  const bool converts = expr->untyped || expr.dtype() != ComputeType(dtype);
  Expr element = Transform(converts ? ir::Cast(expr, dtype) : expr, SimplifyAccess);
  if (element->op == ExprOp::kRead && element->source->dtype == dtype) {
    return Broadcast(element->source, std::move(shape));
  }
  std::vector<Value> inputs;
  element = Attach(element, inputs);
  return Make(MapOp{std::move(element)}, std::move(inputs), dtype, std::move(shape));
}

Value Builder::Cast(Value x, DType dtype) {
  return x->dtype == dtype ? x : Map(dtype, x->shape, ir::Cast(Read(x), dtype));
}

Value Builder::AlignQuantizationParameter(Value parameter, Value x, const Quantization& how) {
  if (how.block > 0) {
    Shape expected = x->shape;
    expected[how.axis] = CeilDiv(expected[how.axis], how.block);
    return Broadcast(parameter, std::move(expected));
  }
  if (parameter->size() == 1) return Reshape(parameter, Shape(x->rank(), 1));
  Value aligned = parameter->rank() == 1 ? AlongAxis(parameter, how.axis, x->rank()) : parameter;
  ONNXCL_REQUIRE(
      aligned->rank() == x->rank() && BroadcastShapes(x->shape, aligned->shape) == x->shape,
      "a scale or zero point of shape ", FormatShape(parameter->shape), " does not fit ",
      FormatShape(x->shape));
  return aligned;
}

namespace {

Quantization Normalized(Quantization how, Value x, Value scale) {
  ONNXCL_REQUIRE(how.block >= 0, "the block size is negative");
  ONNXCL_REQUIRE(IsFloat(scale->dtype), "a scale must be a float, not ", Name(scale->dtype));
  if (scale->size() == 1) return {};
  return {NormalizeAxis(how.axis, x->rank()), how.block};
}

}  // namespace

Value Builder::Quantize(Value x, Value scale, Value zero, Quantization how) {
  if (zero == nullptr) zero = Scalar(DType::kUInt8, 0);
  ONNXCL_REQUIRE(IsInteger(zero->dtype), "cannot quantize to ", Name(zero->dtype));
  how = Normalized(how, x, scale);
  return Make(
      QuantizeOp{how},
      {x, AlignQuantizationParameter(scale, x, how), AlignQuantizationParameter(zero, x, how)},
      zero->dtype, x->shape);
}

Value Builder::Dequantize(Value x, Value scale, Value zero, Quantization how, DType dtype) {
  if (zero == nullptr) zero = Scalar(x->dtype, 0);
  ONNXCL_REQUIRE(IsInteger(x->dtype) && zero->dtype == x->dtype, "cannot dequantize ",
                 Name(x->dtype), " with a zero point of ", Name(zero->dtype));
  how = Normalized(how, x, scale);
  return Make(
      DequantizeOp{how},
      {x, AlignQuantizationParameter(scale, x, how), AlignQuantizationParameter(zero, x, how)},
      dtype, x->shape);
}

Expr QuantizationFormula(const Node& node) {
  const auto* quantize = node.As<QuantizeOp>();
  const Quantization how =
      quantize != nullptr ? Quantization(*quantize) : Quantization(*node.As<DequantizeOp>());
  const Expr x = Cast(Read(node.inputs[0]), DType::kFloat32);
  const Expr scale = Cast(QuantizationParameter(node, how, 1), DType::kFloat32);
  const Expr zero = Cast(QuantizationParameter(node, how, 2), DType::kFloat32);
  if (quantize == nullptr) return Cast((x - zero) * scale, ComputeType(node.dtype));
  Expr level = Round(x / scale) + zero;
  if (IsPacked(node.dtype))
    level = Clamp(level, LowestInteger(node.dtype), HighestInteger(node.dtype));
  return Cast(level, ComputeType(node.dtype));
}

}  // namespace onnxcl::ir
