// The reference is the oracle of other tests, so it is checked against answers worked by hand.

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "ops/reference/evaluate.h"
#include "runtime/base/error.h"
#include "runtime/ir/builder.h"

namespace onnxcl::reference {
namespace {

using ir::Combine;
using ir::Expr;
using ir::ExprOp;
using ir::Value;
using Doubles = std::vector<double>;
using Ints = std::vector<int64_t>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();

class ReferenceTest : public testing::Test {
 protected:
  Value Input(Tensor tensor) {
    inputs_.push_back(tensor);
    return builder_.Input(tensor.dtype(), ToShape(tensor.extents()));
  }
  Value Floats(const Extents& extents, const Doubles& values) {
    return Input(Tensor::FromDoubles(DType::kFloat32, extents, values));
  }
  Value Integers(DType dtype, const Extents& extents, const Ints& values) {
    return Input(Tensor::FromInts(dtype, extents, values));
  }
  Expr Vector(DType dtype, const Ints& values) {
    return Read(Integers(dtype, {std::ssize(values)}, values));
  }
  Tensor Run(Value output, Span<int64_t> dims = {}) {
    graph_.outputs = {output};
    return EvaluateGraph(graph_, inputs_, dims)[0];
  }
  Tensor Run(const Expr& formula) { return Run(builder_.Map(formula.dtype(), formula)); }

  ir::Graph graph_{Evaluate};
  ir::Builder builder_{graph_};
  std::vector<Tensor> inputs_;
};

TEST_F(ReferenceTest, IntegersWrapAndNeverTrap) {
  EXPECT_EQ(Run(Vector(DType::kInt8, {127, -128}) + 1).ToInts(), (Ints{-128, -127}));
  const Expr a = Vector(DType::kInt64, {-7, 7, kLowest, 5});
  const Expr b = Vector(DType::kInt64, {2, -2, -1, 0});
  EXPECT_EQ(Run(a / b).ToInts(), (Ints{-3, -3, kLowest, 0}));
  EXPECT_EQ(Run(a % b).ToInts(), (Ints{-1, 1, 0, 0}));
  EXPECT_EQ(
      Run(Pow(Vector(DType::kInt32, {3, 2, -1}), Vector(DType::kInt32, {4, -1, -3}))).ToInts(),
      (Ints{81, 0, -1}));
  EXPECT_EQ(Run(Vector(DType::kUInt64, {-1, 1}) < 2).ToInts(), (Ints{0, 1}));
}

TEST_F(ReferenceTest, LongShiftsMoveEveryBitOut) {
  const Expr x = Vector(DType::kInt8, {-128, -128, 64});
  const Expr count = Vector(DType::kInt8, {1, 8, 9});
  EXPECT_EQ(Run(ir::Apply(ExprOp::kShiftRight, {x, count})).ToInts(), (Ints{-64, -1, 0}));
  EXPECT_EQ(Run(ir::Apply(ExprOp::kShiftLeft, {x, count})).ToInts(), (Ints{0, 0, 0}));
}

TEST_F(ReferenceTest, FloatStepsRoundAndCastsSaturate) {
  const Expr x = Read(Floats({4}, {0x1p24, -1.9, 2.5, kNan}));
  EXPECT_EQ(Run((x + 1) - x).GetDouble(0), 0);
  EXPECT_EQ(Run(Cast(x, DType::kInt8)).ToInts(), (Ints{127, -1, 2, 0}));
  EXPECT_EQ(Run(Round(x)).GetDouble(2), 2);
  EXPECT_TRUE(std::isnan(Run(Min(0, x)).GetDouble(3)));
  EXPECT_EQ(Run(Cast(x, DType::kFloat16)).GetDouble(0), kInfinity);
}

TEST_F(ReferenceTest, FetchClampsAndCheckNamesTheNode) {
  const Value table = Floats({3}, {10, 20, 30});
  const Expr index = Vector(DType::kInt64, {-5, 1, 7});
  EXPECT_EQ(Run(Fetch(table, {index})).ToDoubles(), (Doubles{10, 20, 30}));
  builder_.set_origins({std::make_shared<ir::Origin>(ir::Origin{"pick", "Gather"})});
  try {
    Run(Check(index < 3, index));
    FAIL();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::kInvalidInput);
    EXPECT_STREQ(error.what(), "node 'pick' (Gather): index out of range");
  }
}

TEST_F(ReferenceTest, SizesComeFromTheRunAndNotFromHints) {
  const Dim count = graph_.symbols()->NewSymbol(2, "n");
  const Value y = builder_.Map(DType::kInt32, {count, 3}, ir::Size(count) - ir::Coordinate(0));
  const Tensor result = Run(y, *graph_.symbols()->Evaluate({300}));
  ASSERT_EQ(result.extents(), (Extents{300, 3}));
  EXPECT_EQ(result.GetInt(0), 300);
  EXPECT_EQ(result.GetInt(899), 1);
}

TEST_F(ReferenceTest, MovesPackedElements) {
  const Value x = Integers(DType::kInt4, {2, 3}, {1, -2, 3, -4, 5, -6});
  EXPECT_EQ(Run(builder_.SwapAxes(x, 0, 1)).ToInts(), (Ints{1, -4, -2, 5, 3, -6}));
  const Value ends = builder_.SliceAxis(x, 1, 2, 2, -2);
  EXPECT_EQ(Run(builder_.Concat({ends, x}, 1)).ToInts(), (Ints{3, 1, 1, -2, 3, -6, -4, -4, 5, -6}));
}

TEST_F(ReferenceTest, ScatterSkipsOutsidePositions) {
  const Value data = Floats({3}, {1, 1, 1});
  const Value positions = Integers(DType::kInt32, {4}, {2, -1, 2, 3});
  const Value updates = Floats({4}, {5, 6, 7, 8});
  EXPECT_EQ(Run(builder_.Scatter(data, positions, updates, Combine::kReplace)).ToDoubles(),
            (Doubles{1, 1, 7}));
  EXPECT_EQ(Run(builder_.Scatter(data, positions, updates, Combine::kSum)).ToDoubles(),
            (Doubles{1, 1, 13}));
}

TEST_F(ReferenceTest, TiesAndNansHaveAnOrder) {
  using Gives = ir::ReduceOp::Gives;
  const Value x = Floats({2, 3}, {4, 1, 4, 2, kNan, 9});
  EXPECT_EQ(Run(builder_.Reduce(x, Combine::kMax, {1}, Gives::kFirstIndex)).ToInts(), (Ints{0, 1}));
  EXPECT_EQ(Run(builder_.Reduce(x, Combine::kMax, {1}, Gives::kLastIndex)).ToInts(), (Ints{2, 1}));
  EXPECT_EQ(Run(builder_.Sort(x, 1, true, 2)).ToInts(), (Ints{0, 2, 1, 2}));
}

TEST_F(ReferenceTest, PrefixRunsBackwardsAndExclusively) {
  const Value x = Integers(DType::kInt32, {3}, {2, 3, 4});
  EXPECT_EQ(Run(builder_.Prefix(x, {Combine::kProduct, 0, true, true})).ToInts(), (Ints{12, 4, 1}));
}

TEST_F(ReferenceTest, ReduceTakesAPrologueAndAnEpilogue) {
  const Value x = Floats({2, 2}, {3, 4, 6, 8});
  const Value sum = builder_.Reduce(x, Combine::kSum, {1});
  sum->prologue = Attach(Read(x) * Read(x), sum->inputs);
  sum->domain = x->shape;
  sum->epilogue = Sqrt(ir::Result(DType::kFloat32));
  EXPECT_EQ(Run(sum).ToDoubles(), (Doubles{5, 10}));
}

TEST_F(ReferenceTest, NormalizesWithAndWithoutTheMean) {
  const Value x = Floats({2}, {1, 7});
  EXPECT_EQ(Run(builder_.Norm(x, {0}, 7)).ToDoubles(), (Doubles{-0.75, 0.75}));
  EXPECT_EQ(Run(builder_.Norm(x, {0}, 39, false)).ToDoubles(), (Doubles{0.125, 0.875}));
}

TEST_F(ReferenceTest, MultipliesEachFormOfMatrix) {
  EXPECT_EQ(Run(builder_.MatMul(Floats({2, 1, 2}, {1, 2, 3, 4}), Floats({2, 2}, {1, 10, 2, 20})))
                .ToDoubles(),
            (Doubles{5, 50, 11, 110}));
  EXPECT_EQ(Run(builder_.IntegerMatMul(Integers(DType::kUInt8, {1, 2}, {255, 0}),
                                       Integers(DType::kInt8, {2, 2}, {-128, 1, 127, 2}),
                                       Integers(DType::kUInt8, {}, {5}),
                                       Integers(DType::kInt8, {2}, {0, 1})))
                .ToInts(),
            (Ints{-32635, -5}));
  EXPECT_EQ(Run(builder_.BlockQuantizedMatMul(Floats({1, 3}, {1, 1, 2}),
                                              Integers(DType::kUInt4, {3, 1}, {9, 10, 15}),
                                              Floats({2, 1}, {0.5, 10}), Floats({2, 1}, {8, 7}), 2))
                .ToDoubles(),
            (Doubles{161.5}));
}

TEST_F(ReferenceTest, AttentionCanZeroAMaskedRow) {
  std::vector<Value> inputs = {Floats({2, 1}, {0, 0}), Floats({1, 2}, {1, 1}),
                               Floats({2, 1}, {2, 4})};
  const Value mask = Floats({2, 1}, {0, -kInfinity});
  const Expr score = Attach(ir::Result(DType::kFloat32) + Read(mask), inputs);
  const Value y =
      graph_.Add({ir::AttentionOp{true}, inputs, DType::kFloat32, {2, 1}, score, {2, 2}});
  EXPECT_EQ(Run(y).ToDoubles(), (Doubles{3, 0}));
}

TEST_F(ReferenceTest, ConvolvesBothWays) {
  const Value x = Floats({1, 1, 3}, {1, 2, 3});
  const Value w = Floats({1, 1, 2}, {1, 10});
  const ir::Window window = {.strides = {2}, .pads_begin = {1}};
  EXPECT_EQ(Run(builder_.Conv(x, w, {window})).ToDoubles(), (Doubles{10, 32}));
  EXPECT_EQ(Run(builder_.Conv(x, w, {window, 1, true})).ToDoubles(), (Doubles{10, 2, 20, 3, 30}));
  EXPECT_EQ(
      Run(builder_.IntegerConv(builder_.Cast(x, DType::kUInt8), builder_.Cast(w, DType::kInt8),
                               Integers(DType::kUInt8, {}, {2}), nullptr, {window}))
          .ToInts(),
      (Ints{-10, 10}));
}

TEST_F(ReferenceTest, PoolsCountPaddingButNotOverhang) {
  using Kind = ir::PoolOp::Kind;
  const Value x = Floats({1, 1, 4}, {2, 4, 6, -8});
  const auto pool = [&](Kind kind) {
    return Run(builder_.Pool(x, {kind, {.size = {2}, .strides = {2}, .pads_begin = {1}}}, true))
        .ToDoubles();
  };
  EXPECT_EQ(pool(Kind::kMax), (Doubles{2, 6, -8}));
  EXPECT_EQ(pool(Kind::kAverage), (Doubles{2, 5, -8}));
  EXPECT_EQ(pool(Kind::kAverageWithPads), (Doubles{1, 5, -8}));
}

TEST_F(ReferenceTest, AReversedSequenceStartsAtItsOwnEnd) {
  const Value state = Floats({1, 1, 1}, {1});
  const Value y =
      builder_.Recurrent({ir::RecurrentOp::Cell::kRnn, {true}, {ir::Result(DType::kFloat32)}},
                         Floats({3, 1, 1, 1}, {1, 2, 3}), Floats({1, 1, 1}, {10}), state, state,
                         Floats({1, 3}, {0, 0, 0}), Integers(DType::kInt32, {1}, {2}));
  EXPECT_EQ(Run(builder_.SliceAxis(y, 0, 0, 4)).ToDoubles(), (Doubles{121, 12, 0, 121}));
}

TEST_F(ReferenceTest, QuantizesTiesToEven) {
  const Value y = builder_.Quantize(Floats({4}, {1, 3, -99, 99}), Floats({}, {2}),
                                    Integers(DType::kInt4, {}, {1}), {});
  EXPECT_EQ(Run(y).ToInts(), (Ints{1, 3, -8, 7}));
}

}  // namespace
}  // namespace onnxcl::reference
