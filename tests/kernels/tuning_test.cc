#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <limits>

#include "runtime/base/parallel.h"
#include "runtime/compiler/device_plan.h"
#include "runtime/compiler/probes.h"
#include "runtime/compiler/problem.h"
#include "runtime/compiler/tuning_file.h"
#include "runtime/executor/plan_runner.h"

namespace onnxcl::tuning {
namespace {

// Gives PoCL a right arm_dot and wrong Qualcomm dot products. Those of Khronos stay undefined.
constexpr const char* kInstructions =
    "-Darm_dot(a,b)=(a.x*b.x+a.y*b.y+a.z*b.z+a.w*b.w) "
    "-Dqcom_dot8_acc(a,b,c)=(c+1) -Dqcom_udot8_acc(a,b,c)=(c+1)";

class ProbesTest : public testing::Test {
 protected:
  void SetUp() override { setenv("POCL_EXTRA_BUILD_FLAGS", kInstructions, /*overwrite=*/1); }
  void TearDown() override { std::filesystem::remove_all(cache_); }

  // As a new process would: runs a product on a device that claims `extension`, checks the answer,
  // and says whether the plan used `choice`.
  bool RunsWith(const std::string& extension, const std::string& choice) {
    warnings_.clear();
    const auto log = [this](LogLevel level, const std::string& message) {
      if (level == LogLevel::kWarning) warnings_ += message;
    };
    const auto device = ocl::Device::Open(
        {.selector = "portable computing language", .cache_dir = cache_, .log = log});
    ops::PlanOptions options{.device = device->info(), .model = {.forced_variants = {choice}}};
    options.device.extensions += " " + extension;
    const compiler::Instance instance({"", [](compiler::Sketch& s) {
                                         ir::Value a = s.RandomInput(DType::kUInt8, {9, 40});
                                         ir::Value b = s.RandomInput(DType::kInt8, {40, 7});
                                         return s.IntegerMatMul(a, b, nullptr, nullptr);
                                       }});
    compiler::FeatureProbes probes(*device);
    const auto plan = compiler::PlanForDevice(*device, *instance.graph, options, {}, &probes);
    programs_for_planning_ =
        device->statistics().programs_built + device->statistics().programs_from_cache;
    const Tensor result = executor::PlanRunner(*device, plan, instance.inputs).Run().front();
    EXPECT_EQ(compiler::LargestError(result, instance.Reference()), 0);
    return compiler::Uses(*plan, planner::Choice::Parse(choice));
  }

  bool Warned(const std::string& text) const { return warnings_.find(text) != std::string::npos; }

  std::string cache_ = testing::TempDir() + "onnxcl-probes-" + std::to_string(getpid());
  std::string warnings_;
  int64_t programs_for_planning_ = 0;
};

TEST_F(ProbesTest, KeepsAWorkingFeatureAndChecksItOnce) {
  for (const bool is_first : {true, false}) {
    EXPECT_TRUE(RunsWith("cl_arm_integer_dot_product_int8", "native_quantized:dot=2"));
    EXPECT_EQ(warnings_, "");
    EXPECT_EQ(programs_for_planning_ > 0, is_first);
  }
}

TEST_F(ProbesTest, DropsAndRemembersAFeatureWithWrongAnswers) {
  EXPECT_FALSE(RunsWith("cl_qcom_dot_product8", "native_quantized:dot=3"));
  EXPECT_TRUE(Warned("not using dot_qcom") && Warned("wrong answer")) << warnings_;
  EXPECT_FALSE(RunsWith("cl_qcom_dot_product8", "native_quantized:dot=3"));
  EXPECT_TRUE(Warned("it failed before")) << warnings_;
  EXPECT_EQ(programs_for_planning_, 0);
}

TEST_F(ProbesTest, DropsAFeatureThatDoesNotBuild) {
  EXPECT_FALSE(RunsWith("cl_khr_integer_dot_product", "native_quantized:dot=1"));
  EXPECT_TRUE(Warned("not using dot_khr")) << warnings_;
}

// A probe that cannot be planned would drop its feature on every device that has it.
TEST(FeaturesTest, EveryExerciseCanBePlanned) {
  const ocl::DeviceInfo device = {.type = ocl::DeviceType::kGpu,
                                  .extensions =
                                      "cl_khr_integer_dot_product cl_arm_integer_dot_product_int8 "
                                      "cl_qcom_dot_product8 cl_arm_matrix_multiply",
                                  .max_work_group_size = 1024,
                                  .max_work_item_sizes = {1024, 1024, 64},
                                  .local_memory_bytes = 48 << 10,
                                  .nvidia_capability = 90};
  std::set<std::string> earlier;
  for (const ops::Feature& feature : ops::Features()) {
    earlier.insert(feature.name);
    const auto probe = [&](const std::string& name) { return earlier.contains(name); };
    for (const ops::Feature::Exercise& exercise : feature.exercises) {
      const auto plan = ops::PlanGraph(*compiler::Instance(compiler::SmallGemm(exercise)).graph,
                                       {device, {.forced_variants = {exercise.choice}}, probe});
      EXPECT_TRUE(compiler::Uses(*plan, planner::Choice::Parse(exercise.choice)))
          << exercise.choice;
    }
  }
}

using TuningFileTest = ProbesTest;

TEST_F(TuningFileTest, WritersKeepEachOthersResults) {
  constexpr int kResults = 40;
  const auto device = ocl::Device::Open({.cache_dir = cache_});
  const ModelOptions another = {.target = "H100"};
  compiler::SaveTunedChoices(*device, another, {{"key", {{"future", {{"a", 1}}}, "a remark"}}});
  ForEachInParallel(kResults, [&](size_t i) {
    compiler::SaveTunedChoices(*device, {}, {{"key" + std::to_string(i), {{"native"}}}});
  });
  EXPECT_EQ(compiler::LoadTunedChoices(*device, {}).size(), kResults);
  const compiler::TunedChoice kept = compiler::LoadTunedChoices(*device, another).at("key");
  EXPECT_EQ(kept.choice.ToString(), "future:a=1");
  EXPECT_EQ(kept.remark, "a remark");
}

TEST(FindTunedChoiceTest, PrefersTheWholeKeyAndThenTheNearestOfFormat1) {
  const compiler::TunedChoices choices = {{"product,1x~128x8/constant=1", {{"whole"}}},
                                          {"product,1x100x8", {{"near"}}},
                                          {"product,1x300x8", {{"far"}}}};
  const auto found = [&](const std::string& key) {
    const compiler::TunedChoice* tuned = compiler::FindTunedChoice(choices, key);
    return tuned != nullptr ? tuned->choice.variant : "none";
  };
  EXPECT_EQ(found("product,1x~128x8/constant=1"), "whole");
  EXPECT_EQ(found("product,1x~128x8/constant=0"), "near");
  EXPECT_EQ(found("product,1x~512x8/constant=1"), "far");
  EXPECT_EQ(found("product,1x300x8/constant=1"), "far");
  EXPECT_EQ(found("product,1x128x8/constant=1"), "none");
  EXPECT_EQ(found("product,1x~128x16/constant=1"), "none");
  EXPECT_EQ(found("product,1x~8192x8/constant=1"), "none");
}

TEST(LargestErrorTest, SeesOneBadElement) {
  const auto floats = [](double last) {
    return Tensor::FromDoubles(DType::kFloat32, {3}, {1, -1, last});
  };
  const double nan = std::numeric_limits<double>::quiet_NaN();
  EXPECT_EQ(compiler::LargestError(floats(1.5), floats(1)), 0.25);
  EXPECT_EQ(compiler::LargestError(floats(nan), floats(nan)), 0);
  EXPECT_GT(compiler::LargestError(floats(nan), floats(1)), 1e300);
  constexpr int64_t kHuge = int64_t{1} << 60;
  EXPECT_EQ(compiler::LargestError(Tensor::FromInts(DType::kInt64, {1}, {kHuge}),
                                   Tensor::FromInts(DType::kInt64, {1}, {kHuge + 1})),
            1);
}

}  // namespace
}  // namespace onnxcl::tuning
