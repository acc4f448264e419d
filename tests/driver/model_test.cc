#include "runtime/api/model.h"

#include <malloc.h>

#include <algorithm>
#include <future>
#include <map>
#include <random>

#include "runtime/ir/graph.h"
#include "tests/driver/shim_test.h"
#include "tests/driver/tiny_model.h"

// Tests named DISABLED_ are long; test_driver.py runs them in the full suite.
namespace onnxcl {
namespace {

Tensor Random(Extents extents, uint32_t seed = 1, DType dtype = DType::kFloat32) {
  std::mt19937 random(seed);
  Tensor tensor(dtype, std::move(extents));
  for (int64_t i = 0; i < tensor.size(); ++i) {
    tensor.SetDouble(i, std::uniform_real_distribution(-0.5, 0.5)(random));
  }
  return tensor;
}

// Two layers over any number of rows: it has weights to prepare and tensors in the arena.
ModelSource Perceptron() {
  return TinyModel()
      .Input("x", DType::kFloat32, {-1, 32})
      .Weight("w1", Random({32, 48}, 2))
      .Weight("w2", Random({48, 20}, 3))
      .Node("MatMul", {"x", "w1"}, "product")
      .Node("Relu", {"product"}, "hidden")
      .Node("MatMul", {"hidden", "w2"}, "y")
      .Output("y")
      .Source();
}

Tensor RunOnce(const ModelSource& source, std::shared_ptr<ocl::Device> device, const Tensor& x,
               const RunOptions& options = {}) {
  return RunContext(Model::Load(source, std::move(device))).Run({x}, options)[0].tensor;
}

void ExpectClose(const Tensor& actual, const Tensor& expected) {
  ASSERT_EQ(actual.extents(), expected.extents());
  for (int64_t i = 0; i < actual.size(); ++i) {
    ASSERT_NEAR(actual.GetDouble(i), expected.GetDouble(i), 1e-5) << "element " << i;
  }
}

void ExpectMatchesReference(const ModelSource& source, std::shared_ptr<ocl::Device> device,
                            const Tensor& x, const RunOptions& options = {}) {
  ExpectClose(RunOnce(source, std::move(device), x, options), RunOnce(source, nullptr, x));
}

int64_t HeapBytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

class ModelTest : public ShimTest {
 protected:
  // Opens a device, loads and runs twice, the second time with staging and a profile. A failure is
  // followed by another run on the same context, which must work unless the device is lost.
  void Exercise(const std::string& cache_dir, const Tensor& x, const Tensor& expected) {
    RunContext context(Model::Load(Perceptron(), Open({.cache_dir = cache_dir})));
    try {
      ExpectClose(context.Run({x})[0].tensor, expected);
      RunReport report;
      const RunOptions options = {.keep_on_device = {true}, .profile = true, .report = &report};
      ExpectClose(context.ToHost(context.Run({x}, options)[0].tensor), expected);
    } catch (const Error&) {
      if (!Shim().settings.lose_device) {
        Shim().settings.failing_function.clear();
        EXPECT_NO_THROW(ExpectClose(context.Run({x})[0].tensor, expected));
      }
      throw;
    }
  }

  // Fails calls to each function in turn: all of them, or only the first and the last.
  void FailEachCall(const std::string& cache_dir, bool lose_device, bool every_call) {
    const Tensor x = Random({5, 32});
    const Tensor expected = RunOnce(Perceptron(), nullptr, x);
    for (int warm_up = 0; warm_up < 2; ++warm_up) {
      Play({.small_gpu = true});
      Exercise(cache_dir, x, expected);
    }
    int errors = 0;
    for (const auto& [function, count] : std::map(Shim().calls)) {
      if (function.starts_with("Release")) continue;
      for (int64_t call = 1; call <= count; ++call) {
        if (!every_call && call != 1 && call != count) continue;
        SCOPED_TRACE(absl::StrCat("call ", call, " of cl", function));
        Play({.small_gpu = true,
              .failing_function = function,
              .failing_call = call,
              .lose_device = lose_device});
        try {
          Exercise(cache_dir, x, expected);
        } catch (const Error& error) {
          ++errors;
          EXPECT_TRUE(error.kind() == ErrorKind::kDevice || error.kind() == ErrorKind::kNoDevice)
              << error.what();
        }
        ASSERT_EQ(Shim().references.size(), 0);
      }
    }
    EXPECT_GT(errors, 20);
    Play({.small_gpu = true});
    Exercise(cache_dir, x, expected);
  }

  // After `step` has run `warm_up` times, nothing may grow in `repeats` more.
  template <typename Step>
  void ExpectFlat(int warm_up, int repeats, Step step) {
    constexpr int64_t kHeapNoise = 64 << 10;
    for (int i = 0; i < warm_up; ++i) step(i);
    const size_t objects = Shim().references.size();
    const int64_t device_bytes = Shim().peak_buffer_bytes;
    const int64_t heap_bytes = HeapBytes();
    for (int i = 0; i < repeats; ++i) step(i);
    EXPECT_EQ(Shim().references.size(), objects);
    EXPECT_EQ(Shim().peak_buffer_bytes, device_bytes);
    EXPECT_LT(HeapBytes() - heap_bytes, kHeapNoise);
    RecordProperty("heap_growth", absl::StrCat(HeapBytes() - heap_bytes));
  }
};

TEST_F(ModelTest, ASteadyRunAllocatesAndBuildsNothingAndWaitsOnce) {
  RunContext context(Model::Load(Perceptron(), Open()));
  context.Run({Random({9, 32})});
  context.Run({Random({7, 32})});
  for (const int64_t rows : {9, 7}) {
    Shim().calls.clear();
    RunReport report;
    const Tensor x = Random({rows, 32}, 5);
    ExpectClose(context.Run({x}, {.report = &report})[0].tensor, RunOnce(Perceptron(), nullptr, x));
    for (const auto& [function, count] : Shim().calls) EXPECT_FALSE(function.starts_with("Create"));
    EXPECT_EQ(Calls("Finish"), 1);
    EXPECT_EQ(report.launches, Calls("EnqueueNDRangeKernel"));
    EXPECT_EQ(report.compile_ms, 0);
    EXPECT_EQ(report.host_nodes, 0);
  }
}

TEST_F(ModelTest, EightThreadsAgreeAndShareTheWeights) {
  const Tensor x = Random({9, 32});
  RunOnce(Perceptron(), Open(), x);
  // The weights, and the operands of the kernels' checks.
  const int64_t uploads_of_one = Calls("EnqueueWriteBuffer") - 1;
  Shim().calls.clear();
  const auto model = Model::Load(Perceptron(), Open());
  const auto run = [&] {
    RunContext context(model);
    std::vector<std::vector<double>> results;
    results.reserve(20);
    for (int i = 0; i < 20; ++i) results.push_back(context.Run({x})[0].tensor.ToDoubles());
    return results;
  };
  std::vector<std::future<std::vector<std::vector<double>>>> threads(8);
  for (auto& thread : threads) thread = std::async(std::launch::async, run);
  for (const auto& thread : threads) thread.wait();
  EXPECT_EQ(Calls("EnqueueWriteBuffer") - 8 * 20, uploads_of_one);
  const auto alone = run();
  for (auto& thread : threads) EXPECT_EQ(thread.get(), alone);
}

TEST_F(ModelTest, DeviceTensorsAreNotCopied) {
  const auto model = Model::Load(Perceptron(), Open());
  RunContext context(model);
  const Tensor x = Random({9, 32});
  const Tensor expected = context.Run({x})[0].tensor;
  const Tensor resident = context.ToDevice(x);
  Shim().calls.clear();
  const Tensor kept = context.Run({resident}, {.keep_on_device = {true}})[0].tensor;
  EXPECT_EQ(Calls("EnqueueWriteBuffer") + Calls("EnqueueReadBuffer") + Calls("EnqueueCopyBuffer"),
            0);
  context.Run({Random({9, 32}, 7)}, {.keep_on_device = {true}});
  EXPECT_EQ(context.ToHost(kept).ToDoubles(), expected.ToDoubles());
  EXPECT_TRUE(Fails(ErrorKind::kInvalidInput, "another device",
                    [&] { RunOnce(Perceptron(), Open(), resident); }));
}

TEST_F(ModelTest, CancellingEndsOnlyTheRunInProgress) {
  RunContext context(Model::Load(Perceptron(), Open()));
  const Tensor x = Random({9, 32});
  const auto cancel = [&](const LayerOutput&) {
    context.Cancel();
    return std::nullopt;
  };
  EXPECT_TRUE(Fails(ErrorKind::kCancelled, "", [&] { context.Run({x}, {.observe = cancel}); }));
  ExpectClose(context.Run({x})[0].tensor, RunOnce(Perceptron(), nullptr, x));
}

TEST_F(ModelTest, AnIndexOutOfRangeNamesItsNode) {
  const ModelSource source = TinyModel()
                                 .Input("ids", DType::kInt64, {2})
                                 .Weight("table", Random({10, 8}))
                                 .Node("Gather", {"table", "ids"}, "lookup")
                                 .Output("lookup")
                                 .Source();
  RunContext context(Model::Load(source, Open()));
  EXPECT_TRUE(Fails(ErrorKind::kInvalidInput, "'lookup' (Gather): index out of range", [&] {
    context.Run({Tensor::FromInts(DType::kInt64, {2}, {1, 10})});
  }));
  const Tensor ids = Tensor::FromInts(DType::kInt64, {2}, {9, -10});
  ExpectClose(context.Run({ids})[0].tensor, RunOnce(source, nullptr, ids));
}

TEST_F(ModelTest, PlansAgainWhenAKernelCannotRunItsWorkGroup) {
  Play({.small_gpu = true, .kernel_work_group_size = 16});
  std::string log;
  const auto device = Open({.log = [&](LogLevel, const std::string& text) { log += text; }});
  ExpectMatchesReference(Perceptron(), device, Random({200, 32}));
  EXPECT_NE(log.find("work-groups of at most 16"), std::string::npos) << log;
}

TEST_F(ModelTest, DoublesRunOnTheHostOnlyWhereTheDeviceHasNone) {
  const ModelSource source = TinyModel()
                                 .Input("x", DType::kFloat64, {3})
                                 .Node("Mul", {"x", "x"}, "square")
                                 .Output("square", DType::kFloat64)
                                 .Source();
  for (const bool small_gpu : {false, true}) {
    Play({.small_gpu = small_gpu});
    RunReport report;
    const Tensor x = Tensor::FromDoubles(DType::kFloat64, {3}, {1e100, 1 + 0x1p-40, -3});
    EXPECT_EQ(RunOnce(source, Open(), x, {.report = &report}).ToDoubles(),
              (std::vector<double>{1e100 * 1e100, 1 + 0x1p-39, 9}));
    EXPECT_EQ(report.host_nodes, small_gpu ? 1 : 0);
    EXPECT_EQ(report.launches, small_gpu ? 0 : 1);
  }
}

TEST_F(ModelTest, SurvivesTheFailureOfEachFunction) {
  FailEachCall(folder(), /*lose_device=*/false, /*every_call=*/false);
}

TEST_F(ModelTest, SurvivesALostDevice) {
  FailEachCall(folder(), /*lose_device=*/true, /*every_call=*/false);
}

TEST_F(ModelTest, DISABLED_SurvivesTheFailureOfEachCall) {
  FailEachCall(folder(), /*lose_device=*/false, /*every_call=*/true);
  FailEachCall(folder(), /*lose_device=*/true, /*every_call=*/true);
  FailEachCall("", /*lose_device=*/false, /*every_call=*/true);
}

TEST_F(ModelTest, DISABLED_TenThousandRunsOverAHundredSizesStayFlat) {
  RunContext context(Model::Load(Perceptron(), Open()));
  ExpectFlat(200, 10'000, [&](int i) {
    context.Run({Tensor(DType::kFloat32, {1 + i % 100, 32})});
  });
}

TEST_F(ModelTest, DISABLED_TwoHundredLoadsStayFlat) {
  const auto device = Open();
  ExpectFlat(10, 200, [&](int) { RunOnce(Perceptron(), device, Random({9, 32})); });
  EXPECT_EQ(device->statistics().bytes_allocated, 0);
}

// The kernels of a run that only plans, with their parameters.
std::string KernelsFor(RunContext& context, const std::vector<Extents>& shapes) {
  std::vector<Datum> inputs;
  inputs.reserve(shapes.size());
  for (const Extents& shape : shapes) inputs.emplace_back(Tensor(DType::kFloat32, shape));
  RunReport report;
  context.Run(inputs, {.plan_only = true, .report = &report});
  std::string kernels;
  for (const LaunchReport& step : report.steps) kernels += step.variant + step.parameters + "\n";
  return kernels;
}

TEST_F(ModelTest, KernelsDoNotDependOnEarlierSizes) {
  const ModelSource source = TinyModel()
                                 .Input("x", DType::kFloat32, {-1, 64, -1, -1})
                                 .Weight("w", Random({64, 64, 3, 3}))
                                 .Node("Conv", {"x", "w"}, "y")
                                 .Output("y")
                                 .Source();
  const auto device = Open();
  std::vector<Extents> shapes;
  for (const int64_t batch : {1, 3, 9}) {
    for (const int64_t side : {3, 8, 15, 16, 40, 64, 100})
      shapes.push_back({batch, 64, side, 2 * side});
  }
  for (const char* target : {"", "H100", "Mali-G610"}) {
    const auto load = [&] { return Model::Load(source, device, {.target = target}); };
    std::map<Extents, std::string> alone;
    for (const Extents& shape : shapes) {
      RunContext context(load());
      alone[shape] = KernelsFor(context, {shape});
    }
    for (uint32_t seed = 0; seed < 3; ++seed) {
      std::ranges::shuffle(shapes, std::mt19937(seed));
      RunContext context(load());
      for (const Extents& shape : shapes) {
        EXPECT_EQ(KernelsFor(context, {shape}), alone[shape]) << target << FormatExtents(shape);
      }
    }
  }
}

TEST_F(ModelTest, AGrowingCacheKeepsItsPlanAndTheLogSaysWhatEndsIt) {
  const ModelSource source = TinyModel()
                                 .Input("query", DType::kFloat32, {1, 4, 1, 64})
                                 .Input("keys", DType::kFloat32, {1, 4, 64, -1})
                                 .Input("values", DType::kFloat32, {1, 4, -1, 64})
                                 .Node("MatMul", {"query", "keys"}, "scores")
                                 .Node("Softmax", {"scores"}, "weights")
                                 .Node("MatMul", {"weights", "values"}, "y")
                                 .Output("y")
                                 .Source();
  std::vector<std::string> causes;
  const auto device = Open({.log = [&](LogLevel, const std::string& line) {
    if (line.starts_with("compiling again")) causes.push_back(line);
  }});
  for (const char* target : {"", "H100", "Mali-G610"}) {
    causes.clear();
    RunContext context(Model::Load(source, device, {.target = target}));
    for (const int64_t past : {2, 5, 20, 100, 300, 1100, 1}) {
      KernelsFor(context, {{1, 4, 1, 64}, {1, 4, 64, past}, {1, 4, past, 64}});
    }
    ASSERT_EQ(causes.size(), 1) << target << testing::PrintToString(causes);
    EXPECT_TRUE(causes[0].ends_with("'keys' has 1 at axis 3, not a size of 2 or more"))
        << causes[0];
  }
}

TEST_F(ModelTest, APlanShowsItsIrAndMarksEachWait) {
  const ModelSource source = TinyModel()
                                 .Input("x", DType::kFloat32, {-1})
                                 .Node("NonZero", {"x"}, "y")
                                 .Output("y", DType::kInt64)
                                 .Source();
  RunReport report;
  std::vector<std::string> stages;
  RunOptions options = {.plan_only = true, .report = &report};
  options.see_ir = [&](std::string_view stage, ir::Graph& graph) {
    if (ir::ToString(graph).find("return %") != std::string::npos) stages.emplace_back(stage);
  };
  RunOnce(source, Open(), Random({8}), options);
  EXPECT_EQ(std::ranges::count(stages, "lowering"), 2);
  EXPECT_GT(stages.size(), 2);
  // For the count, and for the result.
  EXPECT_EQ(std::ranges::count(report.steps, true, &LaunchReport::then_waits), 2);
  EXPECT_TRUE(report.steps.back().then_waits);
}

}  // namespace
}  // namespace onnxcl
