#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <limits>

#include "runtime/base/parallel.h"
#include "runtime/compiler/problem.h"
#include "runtime/compiler/tuning_file.h"

namespace onnxcl::tuning {
namespace {

class TuningFileTest : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(cache_); }

  std::string cache_ = testing::TempDir() + "onnxcl-tuning-" + std::to_string(getpid());
};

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
