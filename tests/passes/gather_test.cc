#include <numeric>

#include "tests/passes/harness.h"

namespace onnxcl::passes {
namespace {

class GatherTest : public PassTest {
 protected:
  Value Roll(Value x, int axis, int64_t by) {
    const std::vector<Value> parts = {b.SliceAxis(x, axis, by, x->shape[axis] - by),
                                      b.SliceAxis(x, axis, 0, by)};
    return b.Concat(parts, axis);
  }

  // [N, 6, 4, 8] to windows of 3 x 2 pixels, and back.
  Value Cut(Value x) {
    const Dim images = x->shape[0];
    Value split = b.Reshape(x, {images, 2, 3, 2, 2, 8});
    return b.Reshape(b.Transpose(split, {0, 1, 3, 2, 4, 5}), {images * 4, 6, 8});
  }

  Value Join(Value windows, Dim images) {
    Value split = b.Reshape(windows, {images, 2, 2, 3, 2, 8});
    return b.Reshape(b.Transpose(split, {0, 1, 3, 2, 4, 5}), {images, 6, 4, 8});
  }

  Value LayerNorm(Value x) { return Add(Mul(b.Norm(x, {-1}, 1e-5F), Weights({8})), Weights({8})); }

  bool HasConcat() { return std::ranges::any_of(graph.Schedule(), &ir::Node::Is<ir::ConcatOp>); }
};

TEST_F(GatherTest, ShiftedWindowsAreReadByTheirNeighbours) {
  const Dim images = Symbol(2);
  Value x = Input({images, 6, 4, 8});
  Value mixed = b.MatMul(Cut(Roll(Roll(LayerNorm(x), 1, 1), 2, 3)), Weights({8, 8}));
  OptimizeAndCompare({Add(x, Roll(Roll(Join(mixed, images), 1, 5), 2, 1))});
  EXPECT_EQ(KernelNames(), "Norm MatMul Map");
  EXPECT_FALSE(HasConcat());
}

TEST_F(GatherTest, MergedPatchesAreReadByTheNorm) {
  Value x = Input({1, 4, 6, 3});
  std::vector<Value> corners;
  for (const int corner : {0, 2, 1, 3})
    corners.push_back(b.SliceAxis(b.SliceAxis(x, 1, corner / 2, 2, 2), 2, corner % 2, 3, 2));
  OptimizeAndCompare({b.Norm(b.Concat(corners, 3), {3}, 1e-5F)});
  EXPECT_EQ(KernelNames(), "Norm");
  EXPECT_FALSE(HasConcat());
}

TEST_F(GatherTest, ARollWithinRowsStaysAfterTheNorm) {
  OptimizeAndCompare({Roll(LayerNorm(Input({5, 8})), 1, 3)});
  EXPECT_EQ(KernelNames(), "Norm Map");
}

TEST_F(GatherTest, AGainForEachRowStaysWithItsRow) {
  OptimizeAndCompare({Roll(Mul(b.Norm(Input({5, 8}), {1}, 1e-5F), Weights({5, 1})), 0, 2)});
  EXPECT_EQ(KernelNames(), "Norm Map");
}

TEST_F(GatherTest, SlicesOfDifferentTensorsAreStillConcatenated) {
  const std::vector<Value> parts = {b.SliceAxis(Input({4, 3}), 0, 1, 2),
                                    b.SliceAxis(Input({4, 3}), 0, 3, 3, -1)};
  OptimizeAndCompare({b.Concat(parts, 0)}, 0);
  EXPECT_TRUE(HasConcat());
}

TEST_F(GatherTest, RandomChainsOfViewsKeepEveryElement) {
  std::mt19937 random(1);
  const std::vector<Shape> shapes = {{12, 4, 2}, {2, 6, 4, 2}, {3, 4, 2, 2, 2},
                                     {4, 12, 2}, {8, 1, 6, 2}, {48, 2}};
  std::vector<Value> outputs;
  for (int chain = 0; chain < 200; ++chain) {
    Value x = Input(shapes[0]);
    for (int step = 0; step < 4; ++step) {
      x = b.Reshape(x, shapes[random() % shapes.size()]);
      std::vector<int> order(x->rank());
      std::iota(order.begin(), order.end(), 0);
      std::shuffle(order.begin(), order.end() - random() % 2, random);
      x = b.Transpose(x, order);
      const int axis = static_cast<int>(random() % x->rank());
      const Dim extent = x->shape[axis];
      if (random() % 4 == 0) x = b.SliceAxis(x, axis, extent - 1, extent, -1);
      if (random() % 2 == 0 && extent > 1) x = Roll(x, axis, 1 + random() % (extent.hint() - 1));
    }
    outputs.push_back(Relu(b.Reshape(x, shapes[0])));
  }
  OptimizeAndCompare(outputs, 0);
}

TEST_F(GatherTest, AttentionTakesMasksOfTwoShapes) {
  const Dim images = Symbol(2);
  const Shape heads = {images * 4, 3, 5, 8};
  Value scores = Add(b.MatMul(Input(heads), b.SwapAxes(Input(heads), 2, 3)), Weights({3, 5, 5}));
  Value masked = Add(b.Reshape(scores, {images, 4, 3, 5, 5}), Weights({4, 1, 5, 5}));
  OptimizeAndCompare({b.MatMul(b.Softmax(b.Reshape(masked, scores->shape), {3}), Input(heads))});
  EXPECT_EQ(KernelNames(), "Attention");
}

}  // namespace
}  // namespace onnxcl::passes
