#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "runtime/compiler/checks/kernel_checks.h"
#include "runtime/compiler/device_plan.h"
#include "runtime/compiler/problem.h"
#include "runtime/executor/plan_runner.h"

namespace onnxcl::compiler {
namespace {

// Gives PoCL a right arm_dot and wrong Qualcomm dot products. Those of Khronos stay undefined.
constexpr const char* kInstructions =
    "-Darm_dot(a,b)=(a.x*b.x+a.y*b.y+a.z*b.z+a.w*b.w) "
    "-Dqcom_dot8_acc(a,b,c)=(c+1) -Dqcom_udot8_acc(a,b,c)=(c+1)";

class FeatureChecksTest : public testing::Test {
 protected:
  void SetUp() override { setenv("POCL_EXTRA_BUILD_FLAGS", kInstructions, /*overwrite=*/1); }
  void TearDown() override { std::filesystem::remove_all(cache_); }

  // As a new process would: runs a product on a device that claims `extension`, checks the answer,
  // and says whether the plan used `choice`.
  bool RunsWith(const std::string& extension, const std::string& choice) {
    warnings_.clear();
    has_checked_ = false;
    const auto log = [this](LogLevel level, const std::string& message) {
      if (level == LogLevel::kWarning) warnings_ += message;
      has_checked_ |= message.starts_with("checked ");
    };
    const auto device = ocl::Device::Open(
        {.selector = "portable computing language", .cache_dir = cache_, .log = log});
    ops::PlanOptions options{.device = device->info(), .model = {.forced_variants = {choice}}};
    options.device.extensions += " " + extension;
    const Instance instance({"", [](Sketch& s) {
                               ir::Value a = s.RandomInput(DType::kUInt8, {9, 40});
                               ir::Value b = s.RandomInput(DType::kInt8, {40, 7});
                               return s.IntegerMatMul(a, b, nullptr, nullptr);
                             }});
    const auto plan = KernelChecks(*device).Plan(*instance.graph, options);
    const Tensor result = executor::PlanRunner(*device, plan, instance.inputs).Run().front();
    EXPECT_EQ(LargestError(result, instance.Reference()), 0);
    return Uses(*plan, planner::Choice::Parse(choice));
  }

  bool Warned(const std::string& text) const { return warnings_.find(text) != std::string::npos; }

  std::string cache_ = testing::TempDir() + "onnxcl-checks-" + std::to_string(getpid());
  std::string warnings_;
  bool has_checked_ = false;
};

TEST_F(FeatureChecksTest, KeepsAWorkingFeatureAndChecksItOnce) {
  for (const bool is_first : {true, false}) {
    EXPECT_TRUE(RunsWith("cl_arm_integer_dot_product_int8", "native_quantized:dot=2"));
    EXPECT_EQ(warnings_, "");
    EXPECT_EQ(has_checked_, is_first);
  }
}

TEST_F(FeatureChecksTest, DropsAndRemembersAFeatureWithWrongAnswers) {
  EXPECT_FALSE(RunsWith("cl_qcom_dot_product8", "native_quantized:dot=3"));
  EXPECT_TRUE(Warned("not using dot_qcom") && Warned("for a known answer of")) << warnings_;
  EXPECT_FALSE(RunsWith("cl_qcom_dot_product8", "native_quantized:dot=3"));
  EXPECT_TRUE(Warned("missed a known answer before")) << warnings_;
  EXPECT_FALSE(has_checked_);
}

TEST_F(FeatureChecksTest, DropsAFeatureThatDoesNotBuild) {
  EXPECT_FALSE(RunsWith("cl_khr_integer_dot_product", "native_quantized:dot=1"));
  EXPECT_TRUE(Warned("not using dot_khr")) << warnings_;
}

}  // namespace
}  // namespace onnxcl::compiler
