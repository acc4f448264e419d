#include <gtest/gtest.h>

#include <algorithm>

#include "ops/cl/plan_graph.h"
#include "ops/reference/evaluate.h"
#include "runtime/ir/builder.h"
#include "runtime/passes/optimize.h"

namespace onnxcl {
namespace {

using ir::Value;
using Names = std::vector<std::string>;
constexpr DType kFloat = DType::kFloat32;

// Plans for a described GPU; nothing is built or run.
class PlanTest : public testing::Test {
 protected:
  PlanTest() {
    options_.device = {.type = ocl::DeviceType::kGpu,
                       .name = "NVIDIA H100",
                       .vendor = "NVIDIA Corporation",
                       .compute_units = 132,
                       .max_work_group_size = 1024,
                       .max_work_item_sizes = {1024, 1024, 64},
                       .local_memory_bytes = 48 << 10,
                       .nvidia_capability = 90};
  }

  Value Conv3x3(Value x, int64_t channels) {
    Value weights = builder_.Constant(Tensor(kFloat, {channels, x->shape[1].hint(), 3, 3}));
    return builder_.Conv(x, weights, {.window = {.pads_begin = {1, 1}, .pads_end = {1, 1}}});
  }

  Value ChannelsLastInput() {
    return builder_.Transpose(builder_.Input(kFloat, {1, 20, 20, 32}), {0, 3, 1, 2});
  }

  Names Launches(Value output) {
    graph_.outputs = {output};
    passes::Optimize(graph_, options_.model);
    plan_ = ops::PlanGraph(graph_, options_);
    Names names;
    for (const planner::Launch& launch : plan_->launches) names.push_back(launch.variant);
    return names;
  }

  ir::Graph graph_{reference::Evaluate};
  ir::Builder builder_{graph_};
  ops::PlanOptions options_;
  std::shared_ptr<const planner::Plan> plan_;
};

TEST_F(PlanTest, ProducersWriteIntoAConcatenation) {
  Value x = ChannelsLastInput();
  Value joined = builder_.Concat({Conv3x3(x, 32), Conv3x3(x, 64)}, 1);
  EXPECT_EQ(Launches(Conv3x3(joined, 32)), Names(3, "tiled_fma"));
}

TEST_F(PlanTest, AGrowingListOfFeaturesIsNeverCopied) {
  std::vector<Value> features = {Conv3x3(ChannelsLastInput(), 32)};
  for (int i = 0; i < 5; ++i) features.push_back(Conv3x3(builder_.Concat(features, 1), 32));
  EXPECT_EQ(Launches(Conv3x3(builder_.Concat(features, 1), 32)), Names(7, "tiled_fma"));
}

TEST_F(PlanTest, SmallLayersShareAProgramWhateverTheirWindowAndEpilogue) {
  options_.model.forced_variants = {"tiled_fma:m=32,n=64"};
  Value x = ChannelsLastInput();
  Value bias = builder_.Constant(Tensor(kFloat, {32, 1, 1}));
  Value first = builder_.Map(kFloat, ir::Max(ir::Read(Conv3x3(x, 32)) + ir::Read(bias), 0));
  Value second = builder_.Map(kFloat, ir::Read(Conv3x3(first, 32)) + ir::Read(x));
  Value third = builder_.Conv(second, builder_.Constant(Tensor(kFloat, {32, 32, 5, 2})), {});
  ASSERT_EQ(Launches(builder_.Transpose(third, {0, 2, 3, 1})).size(), 3);
  EXPECT_EQ(plan_->launches[0].program, plan_->launches[1].program);
  EXPECT_EQ(plan_->launches[0].program, plan_->launches[2].program);
  EXPECT_EQ(plan_->preparation.front().program, plan_->preparation.back().program);
}

TEST_F(PlanTest, LargeConvolutionsUseWinogradWhileItsTilesFitInMemory) {
  Value y = Conv3x3(builder_.Input(kFloat, {32, 128, 28, 28}), 128);
  options_.device.max_allocation_bytes = int64_t{1} << 30;
  EXPECT_EQ(Launches(y), (Names{"winograd_input", "tiled_fma", "winograd"}));
  options_.device.max_allocation_bytes = 16 << 20;
  EXPECT_EQ(Launches(y).back(), "tiled_fma");
}

TEST_F(PlanTest, NarrowGroupsAreJoined) {
  Value weights = builder_.Constant(Tensor(kFloat, {32, 4, 1, 1}));
  EXPECT_EQ(Launches(builder_.Conv(ChannelsLastInput(), weights, {.groups = 8})),
            Names{"tiled_fma"});
  EXPECT_EQ(plan_->launches[0].flops.hint(), 2 * 400 * 32 * 32);
}

TEST_F(PlanTest, WeightsArePackedBeforeTheFirstRun) {
  EXPECT_EQ(Launches(Conv3x3(ChannelsLastInput(), 32)), Names{"tiled_fma"});
  ASSERT_EQ(plan_->preparation.size(), 1);
  EXPECT_EQ(plan_->preparation[0].variant, "pack");
}

TEST_F(PlanTest, AFlattenedConvolutionNeedsNoCopy) {
  Value flat = builder_.Reshape(Conv3x3(ChannelsLastInput(), 32), {1, 12800});
  EXPECT_EQ(Launches(builder_.Softmax(flat, {1})), (Names{"tiled_fma", "softmax"}));
}

TEST_F(PlanTest, AResidualThatIsTransposedAndFlattenedNeedsNoCopy) {
  Value x = builder_.Softmax(builder_.Input(kFloat, {3, 50, 64}), {2});
  Value normalized = builder_.Softmax(x, {2});
  Value flat = builder_.Softmax(builder_.Reshape(builder_.SwapAxes(x, 0, 1), {150, 64}), {1});
  Value back = builder_.SwapAxes(builder_.Reshape(flat, {50, 3, 64}), 0, 1);
  Value y = builder_.Map(kFloat, ir::Read(back) + ir::Read(normalized));
  EXPECT_EQ(std::ranges::count(Launches(y), "copy"), 0);
}

TEST_F(PlanTest, RepeatedLayersShareAProgram) {
  Value x = ChannelsLastInput();
  for (int layer = 0; layer < 3; ++layer) x = Conv3x3(x, 32);
  ASSERT_EQ(Launches(x).size(), 3);
  EXPECT_EQ(plan_->launches[0].program, plan_->launches[1].program);
}

TEST_F(PlanTest, AttentionOverMergedHeadsIsOneLaunch) {
  Value packed = builder_.Input(DType::kFloat16, {50, 2, 192});
  const auto heads = [&](int part) {
    Value merged = builder_.Reshape(builder_.SliceAxis(packed, 2, part * 64, 64), {50, 4, 32});
    return builder_.Reshape(builder_.SwapAxes(merged, 0, 1), {2, 2, 50, 32});
  };
  Value weights =
      builder_.Softmax(builder_.MatMul(heads(0), builder_.SwapAxes(heads(1), 2, 3)), {3});
  EXPECT_EQ(Launches(builder_.MatMul(weights, heads(2))), Names{"attention_mma"});
}

TEST_F(PlanTest, FailedProbesLeaveOnlyPortableCode) {
  options_.probe = [](const std::string&) { return false; };
  Value a = builder_.Input(DType::kFloat16, {256, 256});
  for (const std::string& variant : Launches(builder_.MatMul(a, a))) {
    EXPECT_EQ(variant.find("mma"), std::string::npos) << variant;
  }
  EXPECT_EQ(plan_->launches.back().program->text.find("asm("), std::string::npos);
}

}  // namespace
}  // namespace onnxcl
