#include "runtime/base/error.h"
#include "tests/passes/harness.h"

namespace onnxcl::passes {
namespace {

using ir::Combine;
using ir::Coordinate;
using ir::Fetch;
using ir::Read;

class FusionTest : public PassTest {
 protected:
  Value ConvWithBatchNorm(Value x) {
    Value conv = Add(b.Conv(x, Weights({4, 4, 1, 1}), {}), Weights({4, 1, 1}));
    Value variance = Weights({4, 1, 1}, DType::kFloat32, 0.5, 2);
    return Float((Read(conv) - Read(Weights({4, 1, 1}))) / ir::Sqrt(Read(variance) + 1e-5) *
                     Read(Weights({4, 1, 1})) +
                 Read(Weights({4, 1, 1})));
  }

  Value ResidualBlock() {
    Value x = Input({Symbol(2), 4, 3, 3});
    return Relu(Add(ConvWithBatchNorm(Relu(ConvWithBatchNorm(x))), ConvWithBatchNorm(x)));
  }
};

TEST_F(FusionTest, RefusesAnUnknownPassName) {
  options.disabled_passes = {"fusion"};
  EXPECT_THROW(Optimize(graph, options), Error);
}

TEST_F(FusionTest, ResidualBlockIsOneKernelForEachConv) {
  OptimizeAndCompare({ResidualBlock()});
  ASSERT_EQ(KernelNames(), "Conv Conv Conv");
  EXPECT_EQ(ToString(Kernels().back()->epilogue), "max(add(add(result, read2), read3), 0)");
}

TEST_F(FusionTest, DisablingAllLeavesEveryNode) {
  options.disabled_passes = {"all"};
  OptimizeAndCompare({ResidualBlock()}, 0);
  EXPECT_EQ(Kernels().size(), 12);
}

TEST_F(FusionTest, ScaleIsNotFoldedIntoSharedWeightsOrAlongAnotherAxis) {
  Value x = Input({1, 3, 3, 3});
  Value shared = Weights({3, 3, 1, 1});
  Value along_width = Mul(b.Conv(x, Weights({3, 3, 1, 1}), {}), Weights({3}));
  OptimizeAndCompare(
      {Mul(b.Conv(x, shared, {}), Weights({3, 1, 1})), b.Conv(Relu(x), shared, {}), along_width});
  EXPECT_EQ(shared->uses, 2);
}

TEST_F(FusionTest, ScaleIsFoldedIntoTransposedConvAndMatMul) {
  Value conv = b.Conv(Input({1, 2, 3, 3}), Weights({2, 5, 2, 2}), {.transposed = true});
  Value product = b.MatMul(Input({2, 3, 4}), Weights({4, 3}));
  OptimizeAndCompare({Mul(conv, Weights({5, 1, 1})), Mul(product, Weights({3}))});
  for (Value kernel : Kernels()) EXPECT_TRUE(kernel->epilogue.empty()) << Listing();
}

TEST_F(FusionTest, ReadersThatMergeCountAsOne) {
  Value x = b.MatMul(Input({3, 4}), Weights({4, 5}));
  OptimizeAndCompare({Mul(x, Float(ir::Sigmoid(Read(x))))});
  EXPECT_EQ(KernelNames(), "MatMul");
}

TEST_F(FusionTest, AnOutputOrSharedProductIsStillStored) {
  Value x = b.MatMul(Input({3, 4}), Weights({4, 5}));
  OptimizeAndCompare({x, Relu(x)});
  EXPECT_EQ(KernelNames(), "MatMul Map");
}

TEST_F(FusionTest, CoordinatesFollowBroadcastsAndViews) {
  Value ramp = b.Map(DType::kFloat32, {1, 4},
                     Read(Input({4})) * Cast(Coordinate(0) + Coordinate(1), DType::kFloat32));
  Value sum = b.Transpose(Add(Input({2, 3, 4}), ramp), {2, 0, 1});
  Value marked = b.Map(DType::kFloat32, sum->shape, Read(sum) + Cast(Coordinate(0), sum->dtype));
  OptimizeAndCompare({Relu(b.Reshape(marked, {2, 2, 2, 3}))});
  EXPECT_EQ(KernelNames(), "Map");
}

TEST_F(FusionTest, InlinedFetchesStillClamp) {
  Value table = b.Map(DType::kFloat32, {3, 4},
                      Read(Input({3, 1})) + Cast(Coordinate(1) * Coordinate(0), DType::kFloat32));
  Value index = Input({20}, DType::kInt8, -3, 8);
  OptimizeAndCompare({Float(Fetch(table, {Read(index), Read(index)}))});
  EXPECT_EQ(KernelNames(), "Map");
}

TEST_F(FusionTest, InlinedFetchesKeepTheirRangeChecks) {
  Value table = b.Map(DType::kFloat32, {4, 2}, Read(Input({2})) + 1);
  const ir::Expr index = Read(Input({2}, DType::kInt32, 5, 9));
  graph.outputs = {Float(Fetch(table, {ir::Check(index < 4, index), Coordinate(0)}))};
  Optimize(graph, options);
  EXPECT_THROW(Evaluate(), Error);
}

TEST_F(FusionTest, CastsKeepRoundingAndWrapping) {
  Value rounded = b.Cast(b.Cast(Input({50}), DType::kFloat16), DType::kFloat32);
  Value bytes = Input({50}, DType::kUInt8, 0, 255);
  Value wrapped = b.Map(DType::kUInt8, Read(bytes) * Read(bytes));
  Value nibbles = b.Cast(Input({50}, DType::kInt32, -100, 100), DType::kInt4);
  OptimizeAndCompare({rounded, b.Cast(wrapped, DType::kInt32), b.Cast(nibbles, DType::kInt32)}, 0);
  EXPECT_EQ(KernelNames(), "Map Map Map");
}

TEST_F(FusionTest, CastsThereAndBackVanish) {
  Value x = Input({5}, DType::kFloat16);
  OptimizeAndCompare({b.Cast(b.Cast(x, DType::kFloat32), DType::kFloat16)}, 0);
  EXPECT_EQ(graph.outputs[0], x);
}

TEST_F(FusionTest, MapsCrossViewsToReachTheirProducer) {
  const Dim length = Symbol(5);
  Value product = b.MatMul(Input({length * 2, 4}), Weights({4, 6}));
  Value heads = Add(b.Reshape(product, {2, length, 2, 3}), Weights({3}));
  OptimizeAndCompare({Mul(b.Transpose(heads, {0, 2, 1, 3}), Weights({2, 1, 1}))});
  EXPECT_EQ(KernelNames(), "MatMul");
}

TEST_F(FusionTest, PairwiseDistancesAreNeverStored) {
  Value x = Float(Read(Input({30, 1, 8})) - Read(Input({1, 40, 8})));
  for (int i = 0; i < 120; ++i) x = Float(Read(x) * 1.001);
  OptimizeAndCompare({Float(ir::Sqrt(Read(b.Reduce(Mul(x, x), Combine::kSum, {2}))))});
  EXPECT_EQ(KernelNames(), "Reduce");
}

TEST_F(FusionTest, LongChainsAreCutAtTheLimits) {
  Value x = Input({4});
  for (int i = 0; i < 20; ++i) x = Add(x, Input({4}));
  for (int i = 0; i < 300; ++i) x = Float(Read(x) * 1.001);
  OptimizeAndCompare({x});
  EXPECT_LE(Kernels().size(), 7);
  for (Value kernel : Kernels()) EXPECT_LE(kernel->inputs.size(), 8);
  EXPECT_GE(Kernels().size(), 4);
}

TEST_F(FusionTest, ConstantWorkStaysOutOfTheRun) {
  Value table = Float(ir::Exp(Read(Weights({5000}))));
  OptimizeAndCompare({Add(Input({5000}), table)});
  EXPECT_FALSE(Contains(graph.outputs[0]->As<ir::MapOp>()->expr, ir::ExprOp::kExp));
}

TEST_F(FusionTest, FusedNodesKeepTheLastNameAndAllOrigins) {
  Value x = Input({3, 4});
  b.set_origins({std::make_shared<ir::Origin>(ir::Origin{"fc", "MatMul"})});
  x = b.MatMul(x, Weights({4, 5}));
  x->name = "product";
  b.set_origins({std::make_shared<ir::Origin>(ir::Origin{"act", "Relu"})});
  x = Relu(x);
  x->name = "activation";
  OptimizeAndCompare({x});
  EXPECT_EQ(Kernels()[0]->name, "activation");
  EXPECT_EQ(Describe(Kernels()[0]->origins), "node 'fc' (MatMul), node 'act' (Relu)");
}

TEST_F(FusionTest, OnlyTrueDuplicatesAreShared) {
  Value x = Input({3});
  const auto scaled = [&](Dim size) { return Float(Read(x) * ir::Size(size, DType::kFloat32)); };
  const Dim size = Symbol(4);
  OptimizeAndCompare({scaled(size), scaled(size), scaled(Symbol(4)), scaled(4)});
  EXPECT_EQ(graph.outputs[0], graph.outputs[1]);
  EXPECT_EQ(Kernels().size(), 3);
}

}  // namespace
}  // namespace onnxcl::passes
