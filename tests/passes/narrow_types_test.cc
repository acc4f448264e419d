#include "tests/passes/harness.h"

namespace onnxcl::passes {
namespace {

using ir::Read;

constexpr DType kFloat = DType::kFloat32;
constexpr DType kHalf = DType::kFloat16;

class QuantizeTest : public PassTest {
 protected:
  Value Real(Value x, double scale = 0.02, double zero = 120) {
    return b.Dequantize(x, b.Scalar(kFloat, scale), b.Scalar(x->dtype, zero), {}, kFloat);
  }
  Value Levels(Value x, double scale = 0.02, double zero = 120) {
    return b.Quantize(x, b.Scalar(kFloat, scale), b.Scalar(DType::kUInt8, zero), {});
  }
  Value Bytes(const Shape& shape) { return Input(shape, DType::kUInt8, 0, 255); }

  Value RealWeights(const Extents& extents, int axis) {
    return b.Dequantize(Weights(extents, DType::kInt8, -127, 127),
                        Weights({extents[axis]}, kFloat, 0.001, 0.002),
                        b.Full(DType::kInt8, {extents[axis]}, 0), {axis}, kFloat);
  }

  Value QuantizedConv(Value x) {
    Value conv = b.Conv(Real(x), RealWeights({4, 4, 3, 3}, 0),
                        {.window = {.pads_begin = {1, 1}, .pads_end = {1, 1}}});
    return Levels(Add(conv, Weights({4, 1, 1})));
  }

  void ExpectOnlyBytesStored() {
    for (Value kernel : Kernels()) EXPECT_EQ(kernel->dtype, DType::kUInt8) << Listing();
  }
};

TEST_F(QuantizeTest, ResidualBlockStoresOnlyBytes) {
  Value x = Bytes({1, 4, 5, 5});
  OptimizeAndCompare({Levels(Add(Real(QuantizedConv(x)), Real(QuantizedConv(x))), 0.04)}, 1);
  ASSERT_EQ(KernelNames(), "Conv Conv");
  EXPECT_TRUE(Kernels()[0]->As<ir::ConvOp>()->integer);
  EXPECT_EQ(Kernels()[0]->inputs[3]->size().hint(), 1);
  EXPECT_FALSE(Contains(Kernels()[1]->epilogue, ir::ExprOp::kDiv));
  ExpectOnlyBytesStored();
}

TEST_F(QuantizeTest, PoolsViewsAndConcatStayNarrow) {
  using Kind = ir::PoolOp::Kind;
  Value x = Bytes({1, 4, 6, 6});
  const ir::Window window = {.size = {3, 3}, .pads_begin = {1, 1}, .pads_end = {1, 1}};
  std::vector<Value> parts;
  for (const Kind kind : {Kind::kMax, Kind::kAverage, Kind::kAverageWithPads}) {
    parts.push_back(b.Pool(Real(x), {kind, window}));
  }
  parts.push_back(b.SwapAxes(Real(x), 2, 3));
  OptimizeAndCompare({Levels(b.Concat(parts, 1)), Levels(b.Mean(Real(x), {2, 3}))}, 1);
  EXPECT_EQ(KernelNames(), "Pool Conv Conv Reduce");
  ExpectOnlyBytesStored();
}

TEST_F(QuantizeTest, DifferentParametersDoNotCancel) {
  Value x = Bytes({9});
  OptimizeAndCompare({Levels(Real(x), 0.03), Levels(Real(x), 0.02, 100)}, 0);
  EXPECT_EQ(KernelNames(), "Map Map");
}

TEST_F(QuantizeTest, TransposedWeightsMakeAnIntegerMatMul) {
  OptimizeAndCompare({b.MatMul(Real(Bytes({2, 3, 8})), b.SwapAxes(RealWeights({5, 8}, 0), 0, 1))});
  ASSERT_EQ(KernelNames(), "MatMul");
  EXPECT_EQ(Kernels()[0]->As<ir::MatMulOp>()->form, ir::MatMulOp::Form::kInteger);
}

TEST_F(QuantizeTest, ScalesAlongTheSumStayInFloat) {
  OptimizeAndCompare({b.MatMul(Real(Bytes({3, 8})), RealWeights({8, 8}, 0))});
  EXPECT_EQ(Kernels().back()->As<ir::MatMulOp>()->form, ir::MatMulOp::Form::kPlain);
}

TEST_F(QuantizeTest, WeightsStayPackedUnderFloatActivations) {
  Value blocked = b.Dequantize(Weights({10, 6}, DType::kInt4, -8, 7), Weights({3, 6}), nullptr,
                               {.axis = 0, .block = 4}, kFloat);
  OptimizeAndCompare({b.MatMul(b.MatMul(Input({2, 3, 10}), blocked), RealWeights({6, 5}, 1))});
  ASSERT_EQ(KernelNames(), "MatMul MatMul");
  EXPECT_EQ(Kernels()[0]->As<ir::MatMulOp>()->block, 4);
  EXPECT_EQ(Kernels()[1]->As<ir::MatMulOp>()->block, 6);
}

TEST_F(QuantizeTest, EmbeddingsAreDequantizedAsTheyAreFetched) {
  Value ids = Input({3, 1}, DType::kInt64, 0, 599);
  Value table = RealWeights({600, 8}, 0);
  OptimizeAndCompare({b.Map(kFloat, {3, 8}, ir::Fetch(table, {Read(ids), ir::Coordinate(1)}))});
  EXPECT_EQ(Listing().find("float32[600,8]"), std::string::npos) << Listing();
}

TEST_F(QuantizeTest, ExpansionCannotBeDisabled) {
  options.disabled_passes = {"all"};
  OptimizeAndCompare({QuantizedConv(Bytes({1, 4, 5, 5}))}, 0);
  EXPECT_EQ(KernelNames(), "Map Conv Map Map");
}

class PrecisionTest : public PassTest {
 protected:
  PrecisionTest() { options.precision = Precision::kFp16; }

  Value Dense(Value x) { return b.MatMul(x, Weights({x->shape.back().hint(), 8})); }
};

TEST_F(PrecisionTest, ProductsAndActivationsAreHalfButNotTheEnds) {
  Value hidden = Relu(Add(Dense(Input({3, 8})), Weights({8})));
  OptimizeAndCompare({Dense(b.Concat({hidden, b.Norm(hidden, {1}, 1e-5)}, 0))}, 3e-3);
  ASSERT_EQ(KernelNames(), "Map MatMul Norm MatMul");
  for (Value kernel : Kernels()) {
    EXPECT_EQ(kernel->dtype, kernel == graph.outputs[0] ? kFloat : kHalf);
    if (!kernel->Is<ir::MatMulOp>()) continue;
    EXPECT_EQ(kernel->inputs[0]->dtype, kHalf);
    EXPECT_EQ(kernel->inputs[1]->dtype, kHalf);
  }
  EXPECT_EQ(Kernels()[1]->inputs[2]->dtype, kFloat);
}

TEST_F(PrecisionTest, SumsAndSquaresDoNotOverflow) {
  Value x = b.MatMul(Input({400, 8}, kFloat, 50, 100), Weights({8, 8}, kFloat, 0.5, 1));
  OptimizeAndCompare({Dense(b.Reduce(x, ir::Combine::kSum, {0})), Dense(Mul(x, x))}, 3e-3);
  EXPECT_EQ(x->dtype, kHalf);
}

TEST_F(PrecisionTest, MaskedScoresAndIndicesStayFloat) {
  Value scores = Add(Dense(Input({3, 8})), Input({3, 1}, kFloat, -2e9, -1e9));
  Value position = Dense(Input({3, 8}));
  Value index = b.Cast(position, DType::kInt32);
  OptimizeAndCompare({b.Softmax(scores, {1}), index, Relu(position)}, 3e-3);
  EXPECT_EQ(graph.outputs[0]->inputs[0]->dtype, kFloat);
  EXPECT_EQ(position->dtype, kFloat);
}

TEST_F(PrecisionTest, NamedNodesStayFloat) {
  options.fp32_nodes = {"head"};
  Value hidden = Dense(Input({3, 8}));
  b.set_origins({std::make_shared<ir::Origin>(ir::Origin{"head", "MatMul"})});
  Value head = Dense(hidden);
  b.set_origins({});
  OptimizeAndCompare({Dense(head)}, 3e-3);
  for (Value kept : {head, head->inputs[0], head->inputs[1]}) EXPECT_EQ(kept->dtype, kFloat);
  EXPECT_EQ(hidden->inputs[0]->dtype, kHalf);
}

TEST_F(PrecisionTest, SlicesOfAnOutputShareOneCast) {
  Value both = Dense(Input({4, 8}));
  Value product = b.MatMul(b.SliceAxis(both, 1, 0, 4), b.SliceAxis(both, 1, 4, 4));
  OptimizeAndCompare({both, product}, 3e-3);
  EXPECT_EQ(KernelNames(), "Map MatMul Map MatMul");
}

TEST_F(PrecisionTest, DecodingReadsItsCacheAsItIs) {
  Value scores = b.MatMul(Dense(Input({1, 8})), Input({8, Symbol(9)}));
  OptimizeAndCompare({b.MatMul(b.Softmax(scores, {1}), Input({scores->shape[1], 8}))}, 3e-3);
  EXPECT_EQ(KernelNames(), "Map MatMul Attention");
}

TEST_F(PrecisionTest, Fp16NeverMultipliesInHalf) {
  OptimizeAndCompare({Dense(Dense(Input({3, 8})))}, 3e-3);
  for (Value kernel : Kernels()) EXPECT_FALSE(kernel->numerics.is_half());
}

TEST_F(PrecisionTest, FastKeepsLongSumsAndNormsInFloat) {
  options.precision = Precision::kFp16Fast;
  Value deep = Dense(Input({3, ir::kLongestHalfSum + 1}));
  OptimizeAndCompare({Dense(b.Norm(deep, {1}, 1e-5))}, 3e-3);
  ASSERT_EQ(KernelNames(), "Map MatMul Norm MatMul");
  EXPECT_FALSE(Kernels()[0]->numerics.is_half());
  EXPECT_TRUE(Kernels()[1]->numerics.is_half());
  EXPECT_EQ(Kernels()[1]->numerics.accumulator, kFloat);
  EXPECT_FALSE(Kernels()[2]->numerics.is_half());
  EXPECT_EQ(Kernels()[3]->numerics.accumulator, kHalf);
}

TEST_F(PrecisionTest, FastTakesOnlyFormulasThatCannotOverflowOnTheWay) {
  options.precision = Precision::kFp16Fast;
  const ir::Expr x = ir::Read(Input({3, 8}, kHalf));
  const ir::Expr y = ir::Read(Input({3, 8}, kHalf));
  OptimizeAndCompare({b.Map(kHalf, x * ir::Clamp(y * 0.25 + 0.5, 0, 1)), b.Map(kHalf, x * y * 0.01),
                      b.Map(kHalf, x * 1e-6), b.Map(kHalf, ir::Tanh(x)), b.Map(kFloat, x + y)},
                     3e-3);
  for (Value output : graph.outputs) {
    EXPECT_EQ(output->numerics.is_half(), output == graph.outputs[0]);
  }
}

TEST_F(PrecisionTest, Tf32OnlyMarksProducts) {
  options.precision = Precision::kTf32;
  OptimizeAndCompare({b.Softmax(Dense(Input({3, 8})), {1})}, 0);
  EXPECT_TRUE(Kernels()[0]->numerics.is_tf32());
  EXPECT_FALSE(Kernels()[1]->numerics.is_tf32());
}

}  // namespace
}  // namespace onnxcl::passes
