#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "ops/reference/evaluate.h"
#include "runtime/base/error.h"
#include "runtime/base/narrow_float.h"
#include "runtime/ir/builder.h"
#include "runtime/ir/shape_values.h"
#include "runtime/planner/plan.h"

namespace onnxcl {
namespace {

TEST(Dim, FollowsIntegerArithmeticAtOtherSizes) {
  SymbolTable table;
  const Dim n = table.NewSymbol(37, "n");
  const Dim window_count = (n + 2 - 7) / 3 + 1;
  const Dim padded = RoundUp(n * 5, 8);
  for (int64_t size = 5; size < 60; ++size) {
    const std::vector<int64_t> values = table.Evaluate({size}).value();
    EXPECT_EQ(window_count.In(values), (size - 5) / 3 + 1);
    EXPECT_EQ(padded.In(values), (size * 5 + 7) / 8 * 8);
  }
  EXPECT_TRUE(padded.IsMultipleOf(8));
  EXPECT_FALSE(window_count.IsMultipleOf(2));
}

TEST(Dim, CancelsTheFactorsOfAReshape) {
  SymbolTable table;
  const Dim batch = table.NewSymbol(2, "batch");
  const Dim length = table.NewSymbol(9, "length");
  EXPECT_TRUE(Same(batch * length * 768 / (batch * 64 * length), 12));
}

TEST(Dim, ComparisonsBecomeGuards) {
  SymbolTable table;
  const Dim n = table.NewSymbol(10, "n");
  EXPECT_TRUE(n < 16);
  EXPECT_FALSE(n == 12);
  EXPECT_TRUE(table.Evaluate({15}));
  EXPECT_FALSE(table.Evaluate({16}));
  EXPECT_FALSE(table.Evaluate({12}));
}

TEST(SizeClass, ClassesFollowEachOtherAndHoldTheirTypicalSize) {
  std::vector<int64_t> typical;
  for (int64_t size = 1; size < 1024; size = SizeClassOf(size).last + 1) {
    typical.push_back(SizeClassOf(size).typical);
    EXPECT_EQ(SizeClassOf(SizeClassOf(size).last).typical, typical.back());
    EXPECT_EQ(SizeClassOf(typical.back()).first, SizeClassOf(size).first);
  }
  EXPECT_EQ(typical, (Extents{1, 2, 8, 32, 128, 512}));
}

TEST(Dim, AHintGuardsTheClassesOfItsOwnSymbols) {
  SymbolTable table;
  const Dim width = table.NewSymbol(100, "width");
  const Dim past = table.NewSymbol(5, "past");
  EXPECT_EQ((width / 2 * 3).hint(), 192);
  EXPECT_EQ((past + 1).nominal(), 257);
  EXPECT_TRUE(table.Evaluate({64, 5000}));
  EXPECT_TRUE(table.Evaluate({255, 2}));
  std::string failure;
  EXPECT_FALSE(table.Evaluate({256, 5}, &failure));
  EXPECT_EQ(failure, "width is 256, outside the size class 64 to 255");
}

TEST(Dim, EstimatesOfAnExtentArePositive) {
  SymbolTable table;
  const Dim frames = table.NewSymbol(1000, "samples") - 600;
  EXPECT_EQ(frames.hint(), 1);
  EXPECT_EQ(frames.nominal(), 1);
}

TEST(Dim, AFrozenTableRefusesChanges) {
  SymbolTable table;
  const Dim n = table.NewSymbol(10, "n");
  const Dim twice = n * 2;
  table.Freeze();
  EXPECT_THROW(static_cast<void>(n < 16), Error);
  EXPECT_THROW(n + 1, Error);
  EXPECT_THROW(n.hint(), Error);
  EXPECT_THROW(n.Pin(), Error);
  EXPECT_EQ(twice.In(table.Evaluate({700}).value()), 1400);
}

TEST(Dim, SaturatesInsteadOfWrapping) {
  constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();
  EXPECT_EQ((Dim(kHighest) + 5).hint(), kHighest);
  EXPECT_THROW(ElementCount({int64_t{1} << 40, int64_t{1} << 40}), Error);
}

TEST(ShapeValues, KeepsAScaledSizeSymbolic) {
  ir::Graph graph(reference::Evaluate);
  ir::Builder builder(graph);
  ir::Value size = builder.FromDims({graph.symbols()->NewSymbol(11, "height")});
  ir::Value scaled =
      builder.Map(DType::kFloat32, ir::Read(builder.Cast(size, DType::kFloat32)) * 0.5);
  ir::Value rounded = builder.Map(DType::kFloat32, ir::Floor(ir::Read(scaled)));
  const Dim half = ir::ShapeValues(graph, {}).Dims(builder.Cast(rounded, DType::kInt64)).value()[0];
  EXPECT_EQ(half.actual(), 5);
  EXPECT_EQ(half.In(graph.symbols()->Evaluate({31}).value()), 15);
}

TEST(NarrowFloat, EveryCodeSurvivesARoundTrip) {
  for (const DType dtype :
       {DType::kFloat16, DType::kBFloat16, DType::kFloat8E4M3FN, DType::kFloat8E4M3FNUZ,
        DType::kFloat8E5M2, DType::kFloat8E5M2FNUZ, DType::kFloat4E2M1}) {
    for (uint32_t code = 0; code < 1U << Bits(dtype); ++code) {
      const float value = DecodeNarrowFloat(dtype, code);
      if (std::isnan(value)) continue;
      ASSERT_EQ(EncodeNarrowFloat(dtype, value), code) << Name(dtype);
    }
  }
  EXPECT_EQ(LargestFinite(DType::kFloat16), 65504);
  EXPECT_EQ(LargestFinite(DType::kFloat8E4M3FN), 448);
  EXPECT_EQ(DecodeNarrowFloat(DType::kFloat16, EncodeNarrowFloat(DType::kFloat16, 2049)), 2048);
}

TEST(Divisor, IsExactUpToTheLargestIndex) {
  for (const uint32_t divisor : {1U, 2U, 3U, 7U, 224U, 65537U, 0x7fffffffU}) {
    const auto [multiplier, shift] = planner::MakeDivisor(divisor);
    for (const uint32_t n : {0U, divisor - 1, divisor, 123456789U, 0x7fffffffU}) {
      EXPECT_EQ((static_cast<uint32_t>(uint64_t{n} * multiplier >> 32) + n) >> shift, n / divisor);
    }
  }
}

}  // namespace
}  // namespace onnxcl
