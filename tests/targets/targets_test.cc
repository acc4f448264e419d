#include <gtest/gtest.h>

#include <numeric>

#include "ops/cl/gemm/reshaped.h"
#include "ops/cl/targets/target.h"
#include "runtime/executor/plan_runner.h"

namespace onnxcl::ops {
namespace {

using Numbers = std::vector<int64_t>;

Target Identify(const char* name, const char* vendor) {
  return IdentifyTarget({.type = ocl::DeviceType::kGpu, .name = name, .vendor = vendor}, "");
}

TEST(TargetTest, NamesGiveTheFamily) {
  EXPECT_EQ(Identify("Immortalis-G925", "ARM").family_name, "Mali");
  EXPECT_EQ(Identify("QUALCOMM Adreno(TM) 740", "QUALCOMM").family_name, "Adreno");
  EXPECT_EQ(Identify("gfx1100", "Advanced Micro Devices, Inc.").family_name, "AMD");
  EXPECT_EQ(Identify("Intel(R) Arc(TM) A770 Graphics", "Intel(R) Corporation").family_name,
            "Intel");
  EXPECT_EQ(Identify("FD740", "Qualcomm").family_name, "Adreno");
  EXPECT_EQ(Identify("FD660", "freedreno").family_name, "Adreno");
  EXPECT_EQ(Identify("Mali-G610 MC4 (Panfrost)", "Arm").family_name, "Mali");
  EXPECT_EQ(Identify("PowerVR B-Series BXM-8-256", "Imagination Technologies").family_name,
            "PowerVR");
  EXPECT_EQ(Identify("Maleoon 910", "HUAWEI").family_name, "Maleoon");
  EXPECT_EQ(Identify("Samsung Xclipse 920", "Samsung Electronics Co., Ltd.").family_name,
            "Xclipse");
  EXPECT_EQ(Identify("Acme 9000", "Acme").family_name, "unknown");
  EXPECT_EQ(IdentifyTarget({.type = ocl::DeviceType::kCpu, .name = "AMD EPYC"}, "").family_name,
            "CPU");
}

TEST(TargetTest, TheWholeModelNumberGivesMalisGeneration) {
  EXPECT_EQ(Identify("Mali-T880", "ARM").policy.subgroup_width, 1);
  for (const char* name :
       {"Mali-G71", "Mali-G72 r0p1", "Mali-G52 r1 (Panfrost)", "Mali-G51BIG", "Mali-G31"}) {
    EXPECT_EQ(Identify(name, "ARM").policy.gemm.reshaped, Use::kByDefault) << name;
  }
  for (const char* name : {"Mali-G710", "Mali-G78AE", "Mali-G310", "Mali-G715-Immortalis r1p2",
                           "Mali-G720", "Immortalis-G925", "Mali-G1-Ultra"}) {
    EXPECT_EQ(Identify(name, "ARM").policy.gemm.reshaped, Use::kIfTuned) << name;
  }
}

TEST(TargetTest, EveryProfileBelongsToTheFamilyThatWouldRecognizeIt) {
  for (const std::string& name : TargetNames()) {
    const ocl::DeviceInfo device = DescribeTarget(name);
    EXPECT_EQ(IdentifyTarget(device, "").family_name, IdentifyTarget(device, name).family_name)
        << name;
  }
}

TEST(TargetTest, DriverQuirksAreThoseOfTheDevicePresent) {
  const Target target = IdentifyTarget({.type = ocl::DeviceType::kCpu}, "H100");
  EXPECT_TRUE(target.policy.tensor_cores);
  EXPECT_FALSE(target.policy.driver.builds_ptx);
  EXPECT_TRUE(target.policy.driver.groups_are_coherent);
}

TEST(TargetTest, AProfileKeepsWithinBothDevicesLimits) {
  const ocl::DeviceInfo device{.max_work_group_size = 4096, .local_memory_bytes = 16 << 10};
  const Target target = IdentifyTarget(device, "Mali-T860");
  EXPECT_EQ(target.limits.max_work_group_size, 256);
  EXPECT_EQ(target.limits.local_memory_bytes, 16 << 10);
}

// Runs the reshape kernel alone on the numbers from 1 up.
Numbers Reshaped(const Extents& extents, const BlockLayout& layout) {
  static const std::shared_ptr<ocl::Device> device = ocl::Device::Open({});
  Numbers values(ElementCount(extents));
  std::iota(values.begin(), values.end(), 1);
  const PlanOptions options{.device = device->info()};
  const Target target = IdentifyTarget(options.device, "");
  CodeEnvironment code;
  const ir::Graph graph(nullptr);
  planner::PlanBuilder builder(graph);
  const Operand from = builder.Uploaded(Tensor::FromInts(DType::kInt32, extents, values));
  const Operand to =
      ReshapeBlocks({options, target, code, builder, nullptr}, from, 0, layout, "reshape_lhs");

  // The launch was set aside to run once; this plan runs it to make its output instead.
  auto plan = std::make_shared<planner::Plan>(*std::move(builder).Finish());
  std::swap(plan->launches, plan->preparation);
  plan->storages[to.storage].kind = planner::Storage::Kind::kOutput;
  plan->outputs = {{to.dtype, to.shape}};
  return executor::PlanRunner(*device, plan, {}).Run().front().ToInts();
}

TEST(ReshapeTest, TheFourLayoutsAreExact) {
  const auto reshaped = [](bool transpose, bool interleave) {
    return Reshaped(
        {3, 3},
        {.height = 2, .k0 = 2, .stack = 2, .interleave = interleave, .transpose = transpose});
  };
  EXPECT_EQ(reshaped(false, false), (Numbers{1, 2, 4, 5, 7, 8, 0, 0, 3, 0, 6, 0, 9, 0, 0, 0}));
  EXPECT_EQ(reshaped(false, true), (Numbers{1, 2, 7, 8, 4, 5, 0, 0, 3, 0, 9, 0, 6, 0, 0, 0}));
  EXPECT_EQ(reshaped(true, false), (Numbers{1, 4, 2, 5, 7, 0, 8, 0, 3, 6, 0, 0, 9, 0, 0, 0}));
  EXPECT_EQ(reshaped(true, true), (Numbers{1, 4, 7, 0, 2, 5, 8, 0, 3, 6, 9, 0, 0, 0, 0, 0}));
}

TEST(ReshapeTest, ThePixelsOfA3dInputAreRows) {
  const BlockLayout layout{.height = 2, .k0 = 2, .stack = 2, .interleave = true, .transpose = true};
  EXPECT_EQ(Reshaped({2, 2, 2}, layout), (Numbers{1, 3, 5, 7, 2, 4, 6, 8}));
}

}  // namespace
}  // namespace onnxcl::ops
