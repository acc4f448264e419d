#include "runtime/executor/executor.h"

#include <cmath>
#include <cstring>

#include "runtime/executor/plan_runner.h"
#include "tests/driver/shim_test.h"

namespace onnxcl::executor {
namespace {

using planner::Argument;
using planner::Launch;
using planner::Plan;
using Kind = planner::Storage::Kind;
using Numbers = std::vector<double>;

constexpr const char* kAddSource = R"(
kernel __attribute__((reqd_work_group_size(1, 1, 1)))
void add(global char* a, ulong a_at, global char* b, ulong b_at, global char* sum, ulong sum_at,
         global char* fault, ulong fault_at, int number) {
  const size_t i = get_global_id(0);
  const float x = ((global float*)(a + a_at))[i] + ((global float*)(b + b_at))[i];
  ((global float*)(sum + sum_at))[i] = x;
  if (x < 0) *(global int*)(fault + fault_at) = number;
})";

constexpr const char* kReadImageSource = R"(
kernel void read(read_only image2d_t image, global char* pixels, ulong pixels_at) {
  const int2 at = (int2)(get_global_id(0), get_global_id(1));
  ((global float4*)(pixels + pixels_at))[at.y * get_global_size(0) + at.x] = read_imagef(image, at);
})";

// Plans of sums of float vectors, in which a negative sum counts as a bad index.
class Sums {
 public:
  explicit Sums(int64_t length) : length_(length) {
    plan_.inputs = {{DType::kFloat32, {length}}};
    plan_.outputs = plan_.inputs;
    plan_.storages = {{.kind = Kind::kFault, .bytes = 4}};
  }

  int New(Kind kind, const std::string& key = "") {
    plan_.storages.push_back({.kind = kind, .bytes = 4 * length_, .key = key});
    return static_cast<int>(plan_.storages.size()) - 1;
  }

  int Constant(double value) {
    const int storage = New(Kind::kUploaded, absl::StrCat(value));
    plan_.storages[storage].tensor = Filled(value);
    return storage;
  }

  int Add(int a, int b, Kind kind = Kind::kTemporary, const std::string& key = "") {
    static const auto program = std::make_shared<ocl::ProgramSource>(
        ocl::ProgramSource{.kernel_name = "add", .text = kAddSource});
    const int sum = New(kind, key);
    std::vector<Launch>& launches = kind == Kind::kPrepared ? plan_.preparation : plan_.launches;
    const auto number = static_cast<int64_t>(launches.size());
    const auto buffer = [](int storage, bool written) {
      return Argument{.kind = Argument::Kind::kBuffer, .storage = storage, .written = written};
    };
    launches.push_back({.program = program,
                        .arguments = {buffer(a, false),
                                      buffer(b, false),
                                      buffer(sum, true),
                                      buffer(0, true),
                                      {Argument::Kind::kLaunchNumber}},
                        .groups = {length_, 1, 1},
                        .variant = "add",
                        .origins = {std::make_shared<ir::Origin>(
                            ir::Origin{absl::StrCat("sum", number), "Add"})}});
    return sum;
  }

  Tensor Filled(double value) const {
    return Tensor::FromDoubles(DType::kFloat32, {length_}, Numbers(length_, value));
  }
  Plan& plan() { return plan_; }
  std::shared_ptr<const Plan> Finish() const { return std::make_shared<Plan>(plan_); }

 private:
  int64_t length_;
  Plan plan_;
};

// 2x + 10, with the 10 prepared from a 5.
Sums Affine(int64_t length) {
  Sums sums(length);
  const int x = sums.New(Kind::kInput);
  const int five = sums.Constant(5);
  sums.Add(sums.Add(x, x), sums.Add(five, five, Kind::kPrepared, "ten"), Kind::kOutput);
  return sums;
}

// A model's and a context's worth of state.
struct Harness {
  explicit Harness(std::shared_ptr<ocl::Device> opened, const ModelOptions& options = {})
      : device(std::move(opened)), store(*device), executor(*device, options, cancelled) {}

  std::shared_ptr<const SharedPlan> Share(const Sums& sums) {
    return std::make_shared<SharedPlan>(sums.Finish(), store);
  }

  // Feeds the plan its own output, on the device, until it has run `times` times.
  Tensor Run(const std::shared_ptr<const SharedPlan>& plan, Tensor x,
             const RunOptions& options = {}, int times = 1) {
    Recorder recorder(&report);
    executor.Begin(options, recorder);
    try {
      for (int i = 1; i <= times; ++i) {
        x = executor.Run(plan, {.inputs = {x}, .to_host = {i == times}, .is_last = i == times})[0];
      }
      executor.End();
    } catch (const Error&) {
      executor.Abandon();
      throw;
    }
    return x;
  }

  std::shared_ptr<ocl::Device> device;
  WeightStore store;
  std::atomic<bool> cancelled = false;
  RunReport report;
  Executor executor;
};

using ExecutorTest = ShimTest;

TEST_F(ExecutorTest, ASteadyRunOnlyTransfersLaunchesAndWaitsOnce) {
  for (const bool discrete : {false, true}) {
    Play({.small_gpu = discrete});
    Harness harness(Open());
    const Sums sums = Affine(100);
    const auto plan = harness.Share(sums);
    for (int i = 0; i < 2; ++i) harness.Run(plan, sums.Filled(1));
    EXPECT_EQ(Calls("EnqueueMapBuffer"), discrete ? 1 : 0);
    Shim().calls.clear();
    EXPECT_EQ(harness.Run(plan, sums.Filled(3)).ToDoubles(), Numbers(100, 16));
    const std::map<std::string, int64_t> expected = {{"EnqueueWriteBuffer", 1},
                                                     {"EnqueueNDRangeKernel", 2},
                                                     {"EnqueueReadBuffer", 2},
                                                     {"Finish", 1}};
    if (!discrete) {
      // A CPU polls one marker, if the wait before was short.
      EXPECT_LE(Calls("EnqueueMarkerWithWaitList"), 1);
      for (const char* poll :
           {"EnqueueMarkerWithWaitList", "Flush", "GetEventInfo", "ReleaseEvent"}) {
        Shim().calls.erase(poll);
      }
    }
    EXPECT_EQ(Shim().calls, expected);
    EXPECT_EQ(harness.report.waits, 1);
  }
}

TEST_F(ExecutorTest, LargeTransfersPassThroughStagingInPieces) {
  Play({.small_gpu = true});
  Harness harness(Open());
  Tensor tensor(DType::kUInt8, {(5 << 20) + 3});
  for (int run = 1; run <= 2; ++run) {
    for (int64_t i = 0; i < tensor.size(); i += 1001) tensor.SetInt(i, i * run);
    Recorder recorder;
    const RunOptions options;
    harness.executor.Begin(options, recorder);
    const Tensor copy = harness.executor.ToHost(harness.executor.ToDevice(tensor));
    EXPECT_EQ(std::memcmp(copy.data(), tensor.data(), tensor.size()), 0);
  }
  EXPECT_EQ(Calls("EnqueueWriteBuffer"), 1 + 3);
}

TEST_F(ExecutorTest, ALoopOnTheDeviceReusesBuffersWithoutWaiting) {
  Harness harness(Open());
  Sums sums(4);
  sums.Add(sums.New(Kind::kInput), sums.Constant(1), Kind::kOutput);
  const auto plan = harness.Share(sums);
  harness.Run(plan, sums.Filled(0));
  EXPECT_EQ(harness.Run(plan, sums.Filled(0), {}, 500).ToDoubles(), Numbers(4, 500));
  EXPECT_EQ(harness.report.waits, 1);
  EXPECT_LT(harness.device->statistics().allocations, 8);
}

TEST_F(ExecutorTest, SmallWeightsShareOneWait) {
  Harness harness(Open());
  Sums sums(4);
  int total = sums.New(Kind::kInput);
  for (int i = 1; i <= 8; ++i) {
    total = sums.Add(total, sums.Constant(i), i == 8 ? Kind::kOutput : Kind::kTemporary);
  }
  const auto plan = harness.Share(sums);
  ocl::Queue queue(*harness.device, /*profiling=*/false);
  plan->Weights({}, queue);
  EXPECT_EQ(Calls("Finish"), 1);
  EXPECT_EQ(harness.Run(plan, sums.Filled(1)).ToDoubles(), Numbers(4, 37));
}

TEST_F(ExecutorTest, WeightsArePreparedOnceAndTheirSourcesFreedAtOnce) {
  constexpr int64_t kLength = 4096;
  constexpr int64_t kBytes = 4 * kLength;
  Harness harness(Open());
  Sums sums(kLength);
  int total = sums.New(Kind::kInput);
  for (int i = 1; i <= 8; ++i) {
    const int source = sums.Constant(i);
    const int twice = sums.Add(source, source, Kind::kPrepared, absl::StrCat("twice", i));
    const int weight = sums.Add(twice, twice, Kind::kPrepared, absl::StrCat("weight", i));
    total = sums.Add(total, weight, i == 8 ? Kind::kOutput : Kind::kTemporary);
  }
  auto plan = harness.Share(sums);
  plan->Weights({}, *std::make_unique<ocl::Queue>(*harness.device, false));
  EXPECT_EQ(harness.device->statistics().bytes_allocated, 8 * kBytes);
  EXPECT_LT(Shim().peak_buffer_bytes, 10 * kBytes);

  Shim().calls.clear();
  EXPECT_EQ(harness.Run(harness.Share(sums), sums.Filled(1)).ToDoubles(), Numbers(kLength, 145));
  EXPECT_EQ(Calls("EnqueueNDRangeKernel"), 8);
  EXPECT_EQ(harness.report.weight_bytes, 8 * kBytes);
  EXPECT_EQ(harness.report.arena_bytes, 2 * kBytes);

  const int64_t before = harness.device->statistics().bytes_allocated;
  plan.reset();
  EXPECT_EQ(harness.device->statistics().bytes_allocated, before - 8 * kBytes);
}

TEST_F(ExecutorTest, TheArenaSplitsButOneTensorPastTheLimitIsRefusedByName) {
  Play({.max_allocation_bytes = 4096});
  Harness harness(Open(), {.reuse_memory = false});
  Sums sums(1000);
  int x = sums.New(Kind::kInput);
  for (int i = 0; i < 5; ++i) x = sums.Add(x, x, i == 4 ? Kind::kOutput : Kind::kTemporary);
  EXPECT_EQ(harness.Run(harness.Share(sums), sums.Filled(1)).ToDoubles(), Numbers(1000, 32));
  EXPECT_EQ(harness.report.arena_bytes, 4 * 4096);
  EXPECT_EQ(harness.report.arena_lower_bound_bytes, 2 * 4096);

  const Sums large = Affine(1025);
  EXPECT_TRUE(Fails(ErrorKind::kLimit, "'sum0' (Add): a tensor of 4224 bytes",
                    [&] { harness.Run(harness.Share(large), large.Filled(1)); }));
}

TEST_F(ExecutorTest, ABadIndexNamesItsNodeAndTheNextRunWorks) {
  Harness harness(Open());
  Sums sums(4);
  const int x = sums.New(Kind::kInput);
  sums.Add(sums.Add(x, x), sums.Constant(-5), Kind::kOutput);
  const auto plan = harness.Share(sums);
  EXPECT_TRUE(Fails(ErrorKind::kInvalidInput, "'sum1' (Add): index out of range",
                    [&] { harness.Run(plan, sums.Filled(1)); }));
  EXPECT_EQ(harness.Run(plan, sums.Filled(3)).ToDoubles(), Numbers(4, 1));
}

TEST_F(ExecutorTest, SkipsEmptyLaunchesAndRefusesSizesPastInt32) {
  Harness harness(Open());
  const Sums empty = Affine(0);
  EXPECT_EQ(harness.Run(harness.Share(empty), empty.Filled(1)).size(), 0);
  EXPECT_EQ(Calls("EnqueueNDRangeKernel"), 0);

  Sums sums = Affine(4);
  sums.plan().launches[1].arguments.back() = {Argument::Kind::kInt, int64_t{1} << 31};
  EXPECT_TRUE(Fails(ErrorKind::kLimit, "'sum1' (Add): a size of 2147483648",
                    [&] { harness.Run(harness.Share(sums), sums.Filled(1)); }));
}

TEST_F(ExecutorTest, PlansProfilesFlushesAndCancels) {
  Harness harness(Open(), {.flush_interval = 1});
  const Sums sums = Affine(1000);
  const auto plan = harness.Share(sums);
  EXPECT_EQ(harness.Run(plan, sums.Filled(1), {.plan_only = true}).extents(), Extents{1000});
  EXPECT_EQ(harness.report.launches, 2);
  EXPECT_EQ(harness.report.device_bytes, 4 * 4096);
  EXPECT_EQ(Calls("BuildProgram") + Calls("CreateBuffer"), 0);
  EXPECT_EQ(Calls("CreateCommandQueue"), 1);

  harness.Run(plan, sums.Filled(1), {.profile = true});
  const std::vector<LaunchReport>& steps = harness.report.steps;
  EXPECT_GT(steps[0].duration_ms, 0);
  EXPECT_GE(steps[1].start_ms, steps[0].duration_ms);
  // A marker that is polled has a flush of its own.
  EXPECT_EQ(Calls("Flush") - Calls("EnqueueMarkerWithWaitList"), 2);

  harness.cancelled = true;
  EXPECT_TRUE(Fails(ErrorKind::kCancelled, "", [&] { harness.Run(plan, sums.Filled(1)); }));
}

TEST_F(ExecutorTest, ObservesAndReplacesAStridedLayer) {
  Harness harness(Open());
  Sums sums = Affine(6);
  const int doubled = sums.plan().launches[0].arguments[2].storage;
  sums.plan().watchpoints = {{0, "doubled", {doubled, DType::kFloat32, {2, 2}, {-1, 3}, 2}}};
  const auto observe = [](const LayerOutput& layer) {
    EXPECT_EQ(layer.name, "doubled");
    EXPECT_EQ(layer.step, 0);
    EXPECT_EQ(layer.tensor.ToDoubles(), (Numbers{4, 10, 2, 8}));
    return Tensor::FromInts(DType::kInt64, {2, 2}, {100, 200, 300, 400});
  };
  const Tensor x = Tensor::FromInts(DType::kFloat32, {6}, {0, 1, 2, 3, 4, 5});
  EXPECT_EQ(harness.Run(harness.Share(sums), x, {.observe = observe}).ToDoubles(),
            (Numbers{10, 310, 110, 16, 410, 210}));
}

TEST_F(ExecutorTest, APreparedWeightCanBeReadAsAnImage) {
  Sums sums(24);
  const int source = sums.Constant(0);
  Numbers doubled;
  for (int i = 0; i < 24; ++i) {
    sums.plan().storages[source].tensor.SetInt(i, i);
    doubled.push_back(2 * i);
  }
  const int weight = sums.Add(source, source, Kind::kPrepared);
  const int output = sums.New(Kind::kOutput);
  sums.plan().launches.push_back(
      {.program = std::make_shared<ocl::ProgramSource>(
           ocl::ProgramSource{.kernel_name = "read", .text = kReadImageSource}),
       .arguments =
           {{.kind = Argument::Kind::kImage, .value = 3, .storage = weight, .image_height = 2},
            {.kind = Argument::Kind::kBuffer, .storage = output, .written = true}},
       .groups = {3, 2, 1}});
  Harness harness(Open());
  const auto plan = harness.Share(sums);
  for (int i = 0; i < 2; ++i) EXPECT_EQ(harness.Run(plan, sums.Filled(0)).ToDoubles(), doubled);
  EXPECT_EQ(Calls("CreateImage"), 1);
}

TEST_F(ExecutorTest, ClearsTheUnusedBitsOfPackedTensors) {
  const auto device = Open();
  Stream stream(*device);
  const auto buffer = stream.Upload(Tensor::FromInts(DType::kUInt8, {2}, {255, 255}));
  const Tensor packed = stream.Download(*buffer, DType::kInt4, {3});
  stream.Wait();
  EXPECT_EQ(packed.data()[1], std::byte{0x0F});
}

TEST_F(ExecutorTest, PlanRunnerRunsTimesAndCatchesStrayWrites) {
  const auto device = Open();
  const auto run = [&](Sums sums) {
    return PlanRunner(*device, sums.Finish(), {sums.Filled(1)}).Run()[0];
  };
  const Sums good = Affine(32);
  EXPECT_EQ(run(good).ToDoubles(), Numbers(32, 12));
  EXPECT_GT(PlanRunner(*device, good.Finish(), {good.Filled(1)}).Time(3).at(1), 0);

  Sums bad = good;
  bad.plan().launches[1].groups[0] = 31;
  EXPECT_TRUE(std::isnan(run(bad).GetDouble(31)));
  bad.plan().launches[1].arguments[2].value = 8;
  EXPECT_TRUE(Fails(ErrorKind::kInternal, "wrote past", [&] { run(bad); }));
  bad.plan().launches[1].arguments[2].value = -4;
  EXPECT_TRUE(Fails(ErrorKind::kInternal, "wrote before", [&] { run(bad); }));
  bad = good;
  bad.plan().launches[1].arguments[2] = bad.plan().launches[0].arguments[0];
  EXPECT_TRUE(Fails(ErrorKind::kInternal, "wrote into read-only", [&] { run(bad); }));
}

}  // namespace
}  // namespace onnxcl::executor
