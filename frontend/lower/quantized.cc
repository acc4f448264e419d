#include "frontend/lower/quantized.h"

#include "frontend/lower/common.h"
#include "frontend/lower/families.h"

namespace onnxcl::frontend {
namespace {

constexpr DType kFloat = DType::kFloat32;

bool IsSingle(Value x) { return x->size() == 1; }

// An attribute whose 0 means "not given".
DType TypeOr(const SourceNode& node, std::string_view name, DType fallback) {
  return node.Int(name, 0) == 0 ? fallback : node.Type(name);
}

ir::Quantization ReadQuantization(const SourceNode& node, Value x, Value scale, Value zero) {
  const int64_t block = node.Int("block_size", 0);
  ONNXCL_REQUIRE(block >= 0, "block_size is negative");
  if (IsSingle(scale)) {
    ONNXCL_REQUIRE(zero == nullptr || IsSingle(zero), "a single scale takes a single zero point");
    return {};
  }
  return {ir::NormalizeAxis(node.Int("axis", 1), x->rank()), block};
}

// The scale or zero point that belongs to each element of `x`, as a float32.
Expr ReadParameter(Builder& builder, Value parameter, Value x, const ir::Quantization& how) {
  if (IsSingle(parameter)) return Cast(ReadScalar(builder, parameter), kFloat);
  Shape expected = {x->shape[how.axis]};
  std::vector<Expr> position = {ir::Coordinate(how.axis)};
  if (how.block > 0) {
    expected = x->shape;
    expected[how.axis] = CeilDiv(expected[how.axis], how.block);
    position = ir::Coordinates(x->rank());
    position[how.axis] = position[how.axis] / ir::Size(how.block);
  }
  ONNXCL_REQUIRE(parameter->shape == expected, "expected a scale or zero point of shape ",
                 FormatShape(expected), ", not ", FormatShape(parameter->shape));
  return Cast(ir::Fetch(parameter, position), kFloat);
}

void LowerDynamicQuantizeLinear(LoweringContext& context) {
  const Quantized y = QuantizeDynamically(context.builder, context.input(0));
  context.Output(0, y.values);
  if (context.has_output(1)) context.Output(1, y.scale);
  if (context.has_output(2)) context.Output(2, y.zero);
}

// A scale or zero point of a left operand: a vector holds one for each row.
Value ForRows(Builder& builder, Value parameter) {
  if (parameter == nullptr) return nullptr;
  if (IsSingle(parameter)) return builder.Reshape(parameter, {});
  return parameter->rank() == 1 ? builder.Unsqueeze(parameter, 1) : parameter;
}

Value ForColumns(Builder& builder, Value parameter) {
  return parameter != nullptr && IsSingle(parameter) ? builder.Reshape(parameter, {}) : parameter;
}

Value IntegerMatMul(Builder& builder, Value a, Value b, Value a_zero, Value b_zero) {
  return WithVectorsAsMatrices(builder, a, b, [&](Value left, Value right) {
    return builder.IntegerMatMul(left, right, ForRows(builder, a_zero),
                                 ForColumns(builder, b_zero));
  });
}

void LowerMatMulInteger(LoweringContext& context) {
  context.Output(IntegerMatMul(context.builder, context.input(0), context.input(1),
                               context.optional_input(2), context.optional_input(3)));
}

void LowerQLinearMatMul(LoweringContext& context) {
  Builder& builder = context.builder;
  const IntegerProduct product =
      MultiplyQuantized(builder, ReadQuantized(context, 0), ReadQuantized(context, 3));
  context.Output(
      Requantize(builder, Read(product.sums), product.unit, context.input(6), context.input(7)));
}

void LowerConvInteger(LoweringContext& context) {
  const Value x = context.input(0);
  const Value w = context.input(1);
  context.Output(context.builder.IntegerConv(
      x, w, context.optional_input(2), context.optional_input(3), ReadConv(context.node, x, w)));
}

void LowerQLinearConv(LoweringContext& context) {
  context.Output(QuantizedConv(context, context.input(0)));
}

}  // namespace

Quantized ReadQuantized(LoweringContext& context, int first_input) {
  return {context.input(first_input), context.input(first_input + 1),
          context.optional_input(first_input + 2)};
}

Value ZeroOrDefault(Builder& builder, Value zero, DType dtype) {
  return zero != nullptr ? zero : builder.Scalar(dtype, 0);
}

Quantized QuantizeDynamically(Builder& builder, Value x) {
  // One reduction finds both ends, as the largest of x and of -x.
  Value ends = builder.Full(kFloat, {2}, 0);
  if (!x->empty()) {
    Shape twice = x->shape;
    twice.insert(twice.begin(), 2);
    const Value both = builder.Map(kFloat, twice, Select(ir::Coordinate(0) < 1, Read(x), -Read(x)));
    ends = builder.Reduce(both, ir::Combine::kMax, AxisRange(1, both->rank()));
  }
  const auto end = [&](int which) {
    return Max(ReadScalar(builder, builder.SliceAxis(ends, 0, which, 1)), 0);
  };
  const Expr high = end(0);
  const Expr low = -end(1);
  const Expr step = Select(Equal(low, high), 1, (high - low) / 255);
  const Value scale = builder.Map(kFloat, {}, step);
  const Value zero = builder.Map(DType::kUInt8, {}, Cast(Round(-low / step), DType::kUInt8));
  return {builder.Quantize(x, scale, zero, {}), scale, zero};
}

Value Requantize(Builder& builder, const Expr& sums, Value unit, Value scale, Value zero) {
  ONNXCL_REQUIRE(IsInteger(zero->dtype), "the output's zero point must be an integer");
  const Value factor = builder.Map(kFloat, Read(unit) / Cast(ReadScalar(builder, scale), kFloat));
  const Expr steps = Round(Cast(sums, kFloat) * Read(factor));
  return builder.Map(zero->dtype,
                     Cast(steps + Cast(ReadScalar(builder, zero), kFloat), zero->dtype));
}

IntegerProduct MultiplyQuantized(Builder& builder, const Quantized& a, const Quantized& b) {
  const Value sums = IntegerMatMul(builder, a.values, b.values, a.zero, b.zero);
  Value unit = builder.Map(kFloat, Cast(Read(ForRows(builder, a.scale)), kFloat) *
                                       Cast(Read(ForColumns(builder, b.scale)), kFloat));
  // The sums have lost the axis that a vector operand was given.
  if (a.values->rank() == 1 && unit->rank() >= 2) unit = builder.Squeeze(unit, -2);
  if (b.values->rank() == 1 && unit->rank() >= 1) unit = builder.Squeeze(unit, -1);
  ONNXCL_REQUIRE(ir::BroadcastShapes(sums->shape, unit->shape) == sums->shape,
                 "the scales do not match the operands");
  return {sums, unit};
}

void LowerQuantizeLinear(LoweringContext& context) {
  Builder& builder = context.builder;
  const SourceNode& node = context.node;
  auto [x, scale, zero] = ReadQuantized(context, 0);
  const DType dtype = TypeOr(node, "output_dtype", zero != nullptr ? zero->dtype : DType::kUInt8);
  ONNXCL_REQUIRE(IsInteger(dtype) || IsNarrowFloat(dtype), "cannot quantize to ", Name(dtype));
  zero = ZeroOrDefault(builder, zero, dtype);
  ONNXCL_REQUIRE(zero->dtype == dtype, "output_dtype differs from the zero point's type");
  const ir::Quantization how = ReadQuantization(node, x, scale, zero);
  const DType precision = TypeOr(node, "precision", kFloat);
  ONNXCL_REQUIRE(IsFloat(precision), "precision must name a float type");
  if (IsInteger(dtype) && precision == kFloat && IsFloat(x->dtype) && IsFloat(scale->dtype)) {
    context.Output(builder.Quantize(x, scale, zero, how));
    return;
  }
  const Expr divisor = Cast(ReadParameter(builder, scale, x, how), precision);
  const Expr steps = Cast(Cast(Cast(Read(x), precision) / divisor, precision), kFloat);
  const Expr offset = ReadParameter(builder, zero, x, how);
  Expr y = Round(steps) + offset;
  if (IsInteger(dtype)) {
    y = Clamp(y, LowestInteger(dtype), HighestInteger(dtype));
  } else {
    // Zero points of 8-bit floats are always 0, and adding one would lose the sign of -0.
    y = Bits(dtype) == 8 ? steps : steps + offset;
    if (node.Flag("saturate", true)) y = SaturateFloat(y, dtype);
  }
  context.Output(builder.Map(dtype, x->shape, Cast(y, dtype)));
}

void LowerDequantizeLinear(LoweringContext& context) {
  Builder& builder = context.builder;
  auto [x, scale, zero] = ReadQuantized(context, 0);
  const DType dtype = TypeOr(context.node, "output_dtype", scale->dtype);
  ONNXCL_REQUIRE(IsFloat(dtype), "the output must have a float type");
  const ir::Quantization how = ReadQuantization(context.node, x, scale, zero);
  if (IsInteger(x->dtype)) {
    context.Output(
        builder.Dequantize(x, scale, ZeroOrDefault(builder, zero, x->dtype), how, dtype));
    return;
  }
  Expr steps = Cast(Read(x), kFloat);
  if (zero != nullptr) steps = steps - ReadParameter(builder, zero, x, how);
  context.Output(
      builder.Map(dtype, x->shape, Cast(steps * ReadParameter(builder, scale, x, how), dtype)));
}

Value QuantizedConv(LoweringContext& context, Value x) {
  Builder& builder = context.builder;
  const Quantized w = ReadQuantized(context, 3);
  const Value sums = builder.IntegerConv(x, w.values, context.input(2), w.zero,
                                         ReadConv(context.node, x, w.values));
  ONNXCL_REQUIRE(IsSingle(w.scale) || w.scale->size() == sums->shape[1],
                 "w_scale needs one element, or one for each output channel");
  const Value unit = builder.Map(kFloat, ReadScalar(builder, context.input(1)) *
                                             Read(builder.AlongAxis(w.scale, 1, sums->rank())));
  const Value biased = AddChannelBias(builder, sums, context.optional_input(8));
  return Requantize(builder, Read(biased), unit, context.input(6), context.input(7));
}

OpRows QuantizedOps() {
  constexpr std::string_view kConv = "auto_pad dilations group kernel_shape pads strides";
  OpRows rows = {
      Device("QuantizeLinear", 10, LowerQuantizeLinear,
             "axis block_size output_dtype precision saturate")
          .Inputs(3),
      Device("DequantizeLinear", 10, LowerDequantizeLinear, "axis block_size output_dtype")
          .Inputs(3),
      Device("DynamicQuantizeLinear", 11, LowerDynamicQuantizeLinear).Outputs(3),
      Device("MatMulInteger", 10, LowerMatMulInteger).Inputs(4),
      Device("QLinearMatMul", 10, LowerQLinearMatMul).Inputs(8),
      Device("ConvInteger", 10, LowerConvInteger, kConv).Inputs(4),
      Device("QLinearConv", 10, LowerQLinearConv, kConv).Inputs(9),
  };
  for (const OpRows& family : {MicrosoftQuantizedOps(), BlockQuantizedOps()}) {
    for (const OpRow& row : family) rows.push_back(row.In(kMicrosoftDomain));
  }
  return rows;
}

}  // namespace onnxcl::frontend
