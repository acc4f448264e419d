#include <limits>

#include "tests/passes/harness.h"

namespace onnxcl::passes {
namespace {

using ir::Read;

class TransformerTest : public PassTest {
 protected:
  Value Deviation(Value x, int axis) {
    return Float(ir::Sqrt(Read(Float(Read(b.Mean(Mul(x, x), {axis})) + 1e-5))));
  }

  Value Heads(Value x, bool has_bias = true) {
    x = b.MatMul(x, Weights({8, 8}));
    if (has_bias) x = Add(Weights({8}), x);
    return b.Transpose(b.Reshape(x, {2, x->shape[1], 2, 4}), {0, 2, 1, 3});
  }

  Value Halved(Value x) { return Float(Read(x) * 0.5); }
};

TEST_F(TransformerTest, LayerNormWithResidualIsOneKernel) {
  Value x = Add(Input({Symbol(3), 8}), Weights({8}));
  Value centered = Float(Read(x) - Read(b.Mean(x, {1})));
  Value normal = Float(Read(centered) / Read(Deviation(centered, 1)));
  OptimizeAndCompare({Add(Mul(normal, Weights({8})), Weights({8}))});
  ASSERT_EQ(KernelNames(), "Norm");
  EXPECT_TRUE(Kernels()[0]->As<ir::NormOp>()->center);
}

TEST_F(TransformerTest, RmsNormIsRecognised) {
  Value x = Input({3, 8});
  OptimizeAndCompare({Mul(Weights({8}), Mul(x, Float(1 / Read(Deviation(x, 1)))))});
  ASSERT_EQ(KernelNames(), "Norm");
  EXPECT_FALSE(Kernels()[0]->As<ir::NormOp>()->center);
}

TEST_F(TransformerTest, AMeanOverOtherAxesIsNotCentering) {
  Value x = Input({4, 4});
  Value centered = Float(Read(x) - Read(b.Mean(x, {0})));
  OptimizeAndCompare({Float(Read(centered) / Read(Deviation(centered, 1)))});
  EXPECT_EQ(KernelNames(), "Reduce Norm");
}

TEST_F(TransformerTest, SpelledOutSoftmaxIsRecognised) {
  const auto spell = [&](int max_axis, bool log) {
    Value x = Input({4, 4});
    Value shifted = Float(Read(x) - Read(b.Reduce(x, ir::Combine::kMax, {max_axis})));
    Value powers = Float(ir::Exp(Read(shifted)));
    Value sum = b.Reduce(powers, ir::Combine::kSum, {1});
    return Float(log ? Read(shifted) - Read(Float(ir::Log(Read(sum)))) : Read(powers) / Read(sum));
  };
  // A maximum over another axis does not cancel.
  OptimizeAndCompare({spell(1, false), spell(1, true), spell(0, false), spell(0, true)});
  const auto is_softmax = [](Value node) { return node->Is<ir::SoftmaxOp>(); };
  EXPECT_EQ(std::ranges::count_if(Kernels(), is_softmax), 2) << Listing();
}

TEST_F(TransformerTest, SelfAttentionIsTwoKernels) {
  const Dim length = Symbol(5);
  Value x = Input({2, length, 8});
  Value q = Halved(Heads(x));
  // The keys as PyTorch's dynamo exporter transposes them.
  Value k = b.SwapAxes(b.Reshape(Heads(x, false), {4, length, 4}), 1, 2);
  k = Halved(b.Reshape(k, {2, 2, 4, length}));
  Value scores = Add(b.MatMul(q, k), Input({2, 1, 1, length}));
  OptimizeAndCompare({b.MatMul(b.Softmax(scores, {-1}), Heads(x))});
  ASSERT_EQ(KernelNames(), "MatMul Attention") << Listing();
  EXPECT_EQ(Kernels()[0]->shape.back().hint(), 24);
  EXPECT_TRUE(Kernels()[1]->inputs[1]->Is<ir::TransposeOp>());
}

TEST_F(TransformerTest, MasksMayBeAddedBetweenBatchReshapes) {
  Value scores = b.Reshape(b.MatMul(Input({6, 3, 4}), Input({6, 4, 5})), {2, 3, 3, 5});
  scores = b.Reshape(Add(scores, Input({2, 1, 3, 5})), {6, 3, 5});
  OptimizeAndCompare({b.MatMul(b.Softmax(scores, {-1}), Input({6, 5, 7}))});
  EXPECT_EQ(KernelNames(), "Attention");
}

TEST_F(TransformerTest, WhollyMaskedRowsGiveZero) {
  const double infinity = std::numeric_limits<double>::infinity();
  Value mask = b.Constant(Tensor::FromDoubles(DType::kFloat32, {2, 1}, {0, -infinity}));
  Value p = b.Softmax(Add(b.MatMul(Input({2, 4}), Input({4, 5})), mask), {-1});
  p = Float(ir::Select(Read(b.Map(DType::kBool, ir::IsNan(Read(p)))), 0.0, Read(p)));
  OptimizeAndCompare({b.MatMul(p, Input({5, 3}))});
  ASSERT_EQ(KernelNames(), "Attention");
  EXPECT_TRUE(Kernels()[0]->As<ir::AttentionOp>()->nan_is_zero);
}

TEST_F(TransformerTest, OtherSoftmaxesAreNotAttention) {
  const auto scores = [&] { return b.MatMul(Input({4, 4}), Input({4, 4})); };
  Value kept = b.Softmax(scores(), {1});
  Value v = Input({4, 4});
  OptimizeAndCompare({b.MatMul(b.Softmax(scores(), {0}), v),
                      b.MatMul(b.Softmax(scores(), {1}, /*log=*/true), v), b.MatMul(kept, v),
                      kept});
  EXPECT_EQ(KernelNames().find("Attention"), std::string::npos);
}

TEST_F(TransformerTest, GatedProjectionsKeepTheirEpilogues) {
  Value x = Input({3, 8});
  OptimizeAndCompare({Mul(Relu(b.MatMul(x, Weights({8, 6}))), b.MatMul(x, Weights({8, 6})))});
  EXPECT_EQ(KernelNames(), "MatMul MatMul");
}

}  // namespace
}  // namespace onnxcl::passes
