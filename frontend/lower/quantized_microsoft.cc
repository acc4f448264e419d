

#include "frontend/lower/common.h"
#include "frontend/lower/quantized.h"

// Ops without an integer primitive are written as Dequantize, the float op, and Quantize, like a
// QDQ model; the passes then keep their tensors in 8 bits.
namespace onnxcl::frontend {
namespace {

constexpr DType kFloat = DType::kFloat32;

Value DequantizedInput(LoweringContext& context, int first_input) {
  Builder& builder = context.builder;
  const auto [x, scale, zero] = ReadQuantized(context, first_input);
  return builder.Dequantize(x, builder.Reshape(scale, {}),
                            builder.Reshape(ZeroOrDefault(builder, zero, x->dtype), {}), {},
                            kFloat);
}

// The zero point follows the scale among the inputs; without it, the type is that of input 0.
void OutputQuantized(LoweringContext& context, Value y, int scale_input) {
  Builder& builder = context.builder;
  const Value zero =
      ZeroOrDefault(builder, context.optional_input(scale_input + 1), context.input(0)->dtype);
  context.Output(builder.Quantize(y, builder.Reshape(context.input(scale_input), {}),
                                  builder.Reshape(zero, {}), {}));
}

Value InChannelsFirstOrder(LoweringContext& context, Value x,
                           const std::function<Value(Value)>& apply) {
  RequireRankAtLeast(x, 3, "the input");
  return context.node.Flag("channels_last") ? WithChannelsFirst(context.builder, x, apply)
                                            : apply(x);
}

template <ir::ExprOp kOp>
void LowerQLinearBinary(LoweringContext& context) {
  const Expr y =
      ir::Apply(kOp, {Read(DequantizedInput(context, 0)), Read(DequantizedInput(context, 3))});
  OutputQuantized(context, context.builder.Map(kFloat, y), 6);
}

void LowerQLinearSigmoid(LoweringContext& context) {
  const Expr x = Read(DequantizedInput(context, 0));
  OutputQuantized(context, context.builder.Map(kFloat, Sigmoid(x)), 3);
}

void LowerQLinearLeakyRelu(LoweringContext& context) {
  const Expr x = Read(DequantizedInput(context, 0));
  const Expr y = Select(x < 0, x * context.node.Float("alpha", 0.01F), x);
  OutputQuantized(context, context.builder.Map(kFloat, y), 3);
}

void LowerQLinearWhere(LoweringContext& context) {
  const Expr y = Select(Read(context.input(0)), Read(DequantizedInput(context, 1)),
                        Read(DequantizedInput(context, 4)));
  OutputQuantized(context, context.builder.Map(kFloat, y), 7);
}

void LowerQLinearConcat(LoweringContext& context) {
  Builder& builder = context.builder;
  const Value scale = builder.Reshape(context.input(0), {});
  const Value zero = builder.Reshape(context.input(1), {});
  std::vector<Value> parts;
  for (int first = 2; first < context.input_count(); first += 3) {
    parts.push_back(builder.Quantize(DequantizedInput(context, first), scale, zero, {}));
  }
  ONNXCL_REQUIRE(!parts.empty(), "there is nothing to concatenate");
  context.Output(
      builder.Concat(parts, ir::NormalizeAxis(context.node.Int("axis"), parts[0]->rank())));
}

void LowerQLinearSoftmax(LoweringContext& context) {
  const Value x = DequantizedInput(context, 0);
  const int axis = ir::NormalizeAxis(context.node.Int("axis", -1), x->rank());
  const int end = context.node.Int("opset") < 13 ? x->rank() : axis + 1;
  OutputQuantized(context, context.builder.Softmax(x, AxisRange(axis, end)), 3);
}

void LowerQLinearReduceMean(LoweringContext& context) {
  const Value x = DequantizedInput(context, 0);
  std::vector<int> axes = NormalizeAxes(context.node.Ints("axes"), x->rank());
  if (axes.empty()) axes = AxisRange(0, x->rank());
  const Value mean = context.builder.Mean(x, axes);
  const bool keeps_axes = context.node.Flag("keepdims", true);
  OutputQuantized(context, keeps_axes ? mean : DropAxes(context.builder, mean, axes), 3);
}

void LowerQLinearGlobalAveragePool(LoweringContext& context) {
  const auto pool = [&](Value x) { return context.builder.Mean(x, AxisRange(2, x->rank())); };
  OutputQuantized(context, InChannelsFirstOrder(context, DequantizedInput(context, 0), pool), 3);
}

void LowerQLinearAveragePool(LoweringContext& context) {
  const SourceNode& node = context.node;
  using Kind = ir::PoolOp::Kind;
  const Kind kind = node.Flag("count_include_pad") ? Kind::kAverageWithPads : Kind::kAverage;
  const auto pool = [&](Value x) {
    return context.builder.Pool(x, {kind, ReadWindow(node, x)}, node.Flag("ceil_mode"));
  };
  OutputQuantized(context, InChannelsFirstOrder(context, DequantizedInput(context, 0), pool), 3);
}

void LowerQLinearConv(LoweringContext& context) {
  context.Output(InChannelsFirstOrder(context, context.input(0),
                                      [&](Value x) { return QuantizedConv(context, x); }));
}

void LowerQGemm(LoweringContext& context) {
  Builder& builder = context.builder;
  const auto operand = [&](int first_input, std::string_view transposed) {
    Quantized matrix = ReadQuantized(context, first_input);
    RequireRank(matrix.values, 2, "each operand");
    if (context.node.Flag(transposed)) matrix.values = builder.SwapAxes(matrix.values, 0, 1);
    return matrix;
  };
  const IntegerProduct product =
      MultiplyQuantized(builder, operand(0, "transA"), operand(3, "transB"));
  const Value unit = builder.Map(kFloat, Read(product.unit) * context.node.Float("alpha", 1));
  Expr sums = Read(product.sums);
  if (context.has_input(6)) sums = sums + Read(context.input(6));
  context.Output(context.has_input(7)
                     ? Requantize(builder, sums, unit, context.input(7), context.input(8))
                     : builder.Map(kFloat, Cast(sums, kFloat) * Read(unit)));
}

void OutputFloatProduct(LoweringContext& context, const Quantized& a, const Quantized& b,
                        Value bias) {
  const IntegerProduct product = MultiplyQuantized(context.builder, a, b);
  Expr y = Cast(Read(product.sums), kFloat) * Read(product.unit);
  if (bias != nullptr) y = y + Read(bias);
  context.Output(context.builder.Map(b.scale->dtype, product.sums->shape, y));
}

void LowerDynamicQuantizeMatMul(LoweringContext& context) {
  OutputFloatProduct(context, QuantizeDynamically(context.builder, context.input(0)),
                     ReadQuantized(context, 1), context.optional_input(4));
}

void LowerMatMulIntegerToFloat(LoweringContext& context) {
  OutputFloatProduct(context, {context.input(0), context.input(2), context.optional_input(4)},
                     {context.input(1), context.input(3), context.optional_input(5)},
                     context.optional_input(6));
}

}  // namespace

OpRows MicrosoftQuantizedOps() {
  return {
      Device("QuantizeLinear", 1, LowerQuantizeLinear, "axis").Inputs(3),
      Device("DequantizeLinear", 1, LowerDequantizeLinear, "axis").Inputs(3),
      Device("QLinearAdd", 1, LowerQLinearBinary<ir::ExprOp::kAdd>).Inputs(8),
      Device("QLinearMul", 1, LowerQLinearBinary<ir::ExprOp::kMul>).Inputs(8),
      Device("QLinearSigmoid", 1, LowerQLinearSigmoid).Inputs(5),
      Device("QLinearLeakyRelu", 1, LowerQLinearLeakyRelu, "alpha").Inputs(5),
      Device("QLinearWhere", 1, LowerQLinearWhere).Inputs(9),
      Device("QLinearConcat", 1, LowerQLinearConcat, "axis").Inputs(kAnyNumber),
      Device("QLinearSoftmax", 1, LowerQLinearSoftmax, "axis opset").Inputs(5),
      Device("QLinearReduceMean", 1, LowerQLinearReduceMean, "axes keepdims").Inputs(5),
      Device("QLinearGlobalAveragePool", 1, LowerQLinearGlobalAveragePool, "channels_last")
          .Inputs(5),
      Device("QLinearAveragePool", 1, LowerQLinearAveragePool,
             "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides")
          .Inputs(5),
      Device("QLinearConv", 1, LowerQLinearConv,
             "auto_pad channels_last dilations group kernel_shape pads strides")
          .Inputs(9),
      Device("QGemm", 1, LowerQGemm, "alpha transA transB").Inputs(9),
      Device("DynamicQuantizeMatMul", 1, LowerDynamicQuantizeMatMul).Inputs(5),
      Device("MatMulIntegerToFloat", 1, LowerMatMulIntegerToFloat).Inputs(7),
  };
}

}  // namespace onnxcl::frontend
