// What only phones' drivers have, as the shim plays it, and the slices that phones get.

#include <algorithm>
#include <random>

#include "ops/cl/targets/target.h"
#include "ops/cl/targets/usual_pacing.h"
#include "runtime/api/model.h"
#include "runtime/api/run_queue.h"
#include "runtime/compiler/problem.h"
#include "runtime/frames/converter.h"
#include "tests/driver/fakes/fake_android.h"
#include "tests/driver/shim_test.h"
#include "tests/driver/tiny_model.h"

namespace onnxcl {
namespace {

constexpr int64_t kColumns = 64;

Tensor Random(Extents extents, uint64_t seed) {
  std::mt19937_64 random(seed);
  return compiler::RandomTensor(DType::kFloat32, std::move(extents), random);
}

// Two launches: a product, whose kernel goes by items, and a softmax, whose kernel goes by groups.
ModelSource Layers() {
  return TinyModel()
      .Input("x", DType::kFloat32, {-1, kColumns})
      .Weight("w", Random({kColumns, kColumns}, 1))
      .Node("MatMul", {"x", "w"}, "h")
      .Node("Softmax", {"h"}, "y")
      .Output("y")
      .Source();
}

std::vector<double> RunRows(RunContext& context, int64_t rows, uint64_t seed,
                            const RunOptions& options = {}) {
  return context.Run({Datum(Random({rows, kColumns}, seed))}, options)[0].tensor.ToDoubles();
}

class Phone : public ShimTest {
 protected:
  ocl::DeviceOptions Logged(ocl::DeviceOptions options = {}) {
    options.log = [this](LogLevel level, const std::string& text) {
      if (level == LogLevel::kWarning) warnings_ += text;
    };
    return options;
  }

  std::string warnings_;
};

// A device so slow that 300 rows take several slices.
const ocl::DeviceOptions kSliced = {.usual_pacing = [](const ocl::DeviceInfo&) {
  return ocl::Pacing{.slice_ms = 1, .gflops = 0.01};
}};

TEST(UsualPacing, SlicesOnlyOnPhones) {
  for (const std::string& name : ops::TargetNames()) {
    const ocl::DeviceInfo device = ops::DescribeTarget(name);
    const bool is_phone = device.type == ocl::DeviceType::kGpu && device.unified_memory;
    EXPECT_EQ(ops::UsualPacing(device).slice_ms > 0, is_phone) << name;
  }
}

TEST_F(Phone, SlicesGiveTheSameBitsAndAreFlushed) {
  RunContext whole(Model::Load(Layers(), Open()));
  RunContext sliced(Model::Load(Layers(), Open(kSliced)));
  RunReport report;
  const std::vector<double> expected = RunRows(whole, 300, 1, {.report = &report});
  const int64_t launches = report.launches;
  Play({});
  EXPECT_EQ(RunRows(sliced, 300, 1, {.report = &report}), expected);
  EXPECT_GT(report.launches, 4 * launches);
  EXPECT_GE(Calls("Flush"), report.launches / 2);
  EXPECT_GT(Calls("WaitForEvents"), 0);

  // The waits teach it that the device is quicker than it guessed.
  const int64_t at_first = report.launches;
  for (int run = 0; run < 3; ++run)
    EXPECT_EQ(RunRows(sliced, 300, 1, {.report = &report}), expected);
  EXPECT_LE(report.launches, at_first);
  EXPECT_EQ(report.waits, 1);
}

TEST_F(Phone, LaunchesStayWholeIfTheDriverMistakesOffsets) {
  RunContext whole(Model::Load(Layers(), Open()));
  Play({.damage = "offsets"});
  RunContext sliced(Model::Load(Layers(), Open(Logged(kSliced))));
  EXPECT_EQ(RunRows(sliced, 300, 1), RunRows(whole, 300, 1));
  EXPECT_EQ(warnings_, "not using slices: they give a wrong answer");
}

TEST_F(Phone, ACancelledRunQueuesNoFurtherSlice) {
  RunContext context(Model::Load(Layers(), Open(kSliced)));
  context.Prepare({.dims = {"x.shape[0]=300"}});
  Play({.on_call = [&](const std::string& name, int64_t call) {
    if (name == "EnqueueNDRangeKernel" && call == 2) context.Cancel();
  }});
  EXPECT_TRUE(Fails(ErrorKind::kCancelled, "", [&] { RunRows(context, 300, 1); }));
  EXPECT_EQ(Calls("EnqueueNDRangeKernel"), 2);
  Play({});
}

class RecordedQueues : public Phone, public testing::WithParamInterface<const char*> {};

TEST_P(RecordedQueues, ReplayRunsThatRepeat) {
  RunContext plain(Model::Load(Layers(), Open()));
  Play({.extensions = GetParam()});
  ocl::DeviceOptions options = Logged();
  options.usual_pacing = [](const ocl::DeviceInfo&) {
    return ocl::Pacing{.slice_ms = 1e-3, .gflops = 1e-6, .records = true};
  };
  const auto device = Open(options);
  const auto queue = std::make_shared<RunQueue>(device);
  RunContext context(Model::Load(Layers(), device), queue);
  uint64_t seed = 0;
  // A recording must not outlive the sizes that it was made for.
  for (const int64_t rows : {300, 290, 300}) {
    int64_t launches = 0;
    for (int run = 0; run < 5; ++run) {
      const std::vector<double> expected = RunRows(plain, rows, ++seed);
      const int64_t before = Calls("EnqueueNDRangeKernel");
      EXPECT_EQ(RunRows(context, rows, seed), expected);
      launches = Calls("EnqueueNDRangeKernel") - before;
    }
    EXPECT_EQ(launches, 0);
  }
  EXPECT_GE(queue->statistics().replays, 9);
  EXPECT_EQ(warnings_, "");
}

TEST_P(RecordedQueues, AreNotUsedIfTheProbeFails) {
  Play({.damage = "extensions", .extensions = GetParam()});
  const auto device = Open(Logged({.recorded_queues = true}));
  const auto queue = std::make_shared<RunQueue>(device);
  RunContext context(Model::Load(Layers(), device), queue);
  const std::vector<double> first = RunRows(context, 300, 1);
  for (int run = 0; run < 3; ++run) EXPECT_EQ(RunRows(context, 300, 1), first);
  EXPECT_EQ(queue->statistics().replays, 0);
  EXPECT_EQ(warnings_, "not using recorded queues: they give a wrong answer");
}

INSTANTIATE_TEST_SUITE_P(Both, RecordedQueues,
                         testing::Values("cl_khr_command_buffer", "cl_qcom_recordable_queues"));

class Import : public Phone, public testing::WithParamInterface<const char*> {
 protected:
  static void SetUpTestSuite() {
    ASSERT_NE(dlopen(FakeDriver("android").c_str(), RTLD_NOW), nullptr);
  }

  // Converts four frames, in two buffers that take turns as a camera's do.
  QueueStatistics ConvertFrames() {
    std::vector<shim::HardwareBuffer> buffers(2, {48, 32});
    std::minstd_rand random;
    QueueStatistics statistics;
    {
      const auto device = Open(Logged());
      const auto queue = std::make_shared<RunQueue>(device);
      const frames::Conversion conversion = {.width = 20, .height = 24};
      for (int i = 0; i < 4; ++i) {
        shim::HardwareBuffer& buffer = buffers[i % 2];
        std::ranges::generate(buffer.bytes, [&] { return random() >> 8; });
        const Tensor result(DType::kFloat32, {1, 3, 24, 20});
        queue->Copy(queue->Convert({.hardware_buffer = &buffer, .rotation = 90}, conversion),
                    result);
        queue->Wait();
        const Tensor bytes =
            Tensor::Borrow(DType::kUInt8, {std::ssize(buffer.bytes)}, buffer.bytes.data(), nullptr);
        const frames::Frame frame = {
            .format = frames::PixelFormat::kNv21,
            .width = 48,
            .height = 32,
            .planes = {{{bytes, 0, 64}, {bytes, static_cast<int64_t>(buffer.chroma()), 64}}},
            .rotation = 90};
        EXPECT_LT(compiler::LargestError(result, frames::ConvertOnHost(frame, conversion)), 1e-4);
        EXPECT_EQ(buffer.locks, 0);
      }
      statistics = queue->statistics();
    }
    for (const shim::HardwareBuffer& buffer : buffers) EXPECT_EQ(buffer.references, 1);
    return statistics;
  }
};

TEST_P(Import, ReadsFramesInPlace) {
  Play({.extensions = GetParam()});
  const QueueStatistics statistics = ConvertFrames();
  EXPECT_EQ(statistics.imported_frames, 4);
  EXPECT_EQ(Calls("Import"), 2);
  // The results, and the first sight of each buffer.
  EXPECT_EQ(statistics.copies, 4 + 2);
  EXPECT_EQ(warnings_, "");
  EXPECT_EQ(frames::ProbeImport(*Open()), true);
}

TEST_P(Import, CopiesIfThePlanesLieElsewhere) {
  Play({.damage = "extensions", .extensions = GetParam()});
  EXPECT_EQ(ConvertFrames().imported_frames, 0);
  EXPECT_EQ(Calls("Import"), 1);
  EXPECT_NE(warnings_.find("copying frames instead"), std::string::npos);
  EXPECT_EQ(frames::ProbeImport(*Open()), false);
}

TEST_F(Import, CopiesWithoutTheExtension) {
  EXPECT_EQ(ConvertFrames().imported_frames, 0);
  EXPECT_EQ(warnings_, "");
  EXPECT_EQ(frames::ProbeImport(*Open()), std::nullopt);
}

INSTANTIATE_TEST_SUITE_P(Both, Import,
                         testing::Values("cl_arm_import_memory_android_hardware_buffer",
                                         "cl_qcom_android_ahardwarebuffer_host_ptr"));

TEST_F(Phone, AConversionThatIsMiscompiledIsRefused) {
  Play({.corrupt = "convert_frame", .damage = "syntax"});
  const auto queue = std::make_shared<RunQueue>(Open());
  const frames::Frame frame = {.width = 1, .height = 1, .planes = {{{Tensor(DType::kUInt8, {4})}}}};
  EXPECT_TRUE(Fails(ErrorKind::kDevice, "convert_frame",
                    [&] { queue->Convert(frame, {.width = 1, .height = 1}); }));
}

TEST_F(Phone, PrioritiesReachTheDriver) {
  const auto hints = [&](const char* extensions, ocl::Priority priority, int key, int value) {
    Play({.extensions = extensions});
    const RunQueue queue(Open({.priority = priority}));
    return Calls(absl::StrCat("Priority ", key, "=", value));
  };
  EXPECT_EQ(hints("cl_khr_priority_hints", ocl::Priority::kLow, 0x1096, 4), 1);
  EXPECT_EQ(hints("cl_khr_priority_hints", ocl::Priority::kHigh, 0x1096, 1), 1);
  EXPECT_EQ(hints("cl_qcom_priority_hint", ocl::Priority::kLow, 0x40C9, 0x40CC), 1);
  EXPECT_EQ(hints("cl_qcom_priority_hint", ocl::Priority::kHigh, 0x40C9, 0x40CA), 1);
  EXPECT_EQ(hints("cl_khr_icd", ocl::Priority::kLow, 0x1096, 4), 0);
}

}  // namespace
}  // namespace onnxcl
