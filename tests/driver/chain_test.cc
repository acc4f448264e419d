#include <chrono>
#include <cmath>
#include <cstring>
#include <future>
#include <thread>

#include "runtime/api/model.h"
#include "runtime/executor/chain_table.h"
#include "tests/driver/shim_test.h"
#include "tests/driver/tiny_model.h"

namespace onnxcl {
namespace {

using planner::Storage;

constexpr int kLayers = 4;

Tensor Wave(Extents extents, double phase) {
  Tensor tensor(DType::kFloat32, std::move(extents));
  for (int64_t i = 0; i < tensor.size(); ++i) {
    tensor.SetDouble(i, std::sin(phase + static_cast<double>(i * i % 97)) / 4);
  }
  return tensor;
}

// Its layers share a program, and their results take turns in the arena.
ModelSource Layers() {
  TinyModel model;
  model.Input("x0", DType::kFloat32, {-1, 64});
  for (int i = 0; i < kLayers; ++i) {
    const std::string weight = absl::StrCat("w", i);
    model.Weight(weight, Wave({64, 64}, i))
        .Node("MatMul", {absl::StrCat("x", i), weight}, absl::StrCat("x", i + 1));
  }
  return model.Output(absl::StrCat("x", kLayers)).Source();
}

bool SameBits(const Tensor& a, const Tensor& b) {
  return a.extents() == b.extents() && std::memcmp(a.data(), b.data(), a.byte_size()) == 0;
}

class ChainTest : public ShimTest {
 protected:
  std::shared_ptr<ocl::Device> OpenLogged() {
    const auto log = [this](LogLevel level, const std::string& text) {
      if (level == LogLevel::kWarning) warnings_.push_back(text);
    };
    return Open({.cache_dir = folder(), .log = log});
  }

  static Tensor Apart(const std::shared_ptr<ocl::Device>& device, const Tensor& x) {
    RunContext context(Model::Load(Layers(), device, {.disabled_passes = {kChainPass}}));
    RunReport report;
    context.Run({x}, {.awaits_chains = true});
    Tensor y = context.Run({x}, {.report = &report})[0].tensor;
    EXPECT_EQ(report.chains, 0);
    return y;
  }

  // A damaged chain must leave every run right, that which finds it out included.
  void ExpectGivenUp(const std::string& damage, const std::string& cause) {
    Play({.corrupt = "void run_chain(", .damage = damage});
    const auto device = OpenLogged();
    const Tensor x = Wave({20, 64}, 9);
    RunContext context(Model::Load(Layers(), device));
    RunReport report;
    for (int run = 0; run < 2; ++run) {
      const Tensor y = context.Run({x}, {.report = &report, .awaits_chains = true})[0].tensor;
      EXPECT_TRUE(SameBits(y, Apart(device, x)));
      EXPECT_EQ(report.chains, 0);
    }
    ASSERT_EQ(warnings_.size(), 1);
    EXPECT_NE(std::exchange(warnings_, {})[0].find(cause), std::string::npos);
  }

  std::vector<std::string> warnings_;
};

TEST_F(ChainTest, ArriveByThemselvesAndThenTakeOneLaunch) {
  const auto device = OpenLogged();
  const Tensor x = Wave({20, 64}, 9);
  const Tensor expected = Apart(device, x);
  RunContext context(Model::Load(Layers(), device));
  const int64_t built = device->statistics().programs_built;
  for (int run = 0; run < 20; ++run) context.Run({x});
  EXPECT_EQ(device->statistics().programs_built, built);

  RunReport report;
  const auto end = std::chrono::steady_clock::now() + std::chrono::minutes(5);
  while (report.chains == 0 && std::chrono::steady_clock::now() < end) {
    ASSERT_TRUE(SameBits(context.Run({x}, {.report = &report})[0].tensor, expected));
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  Play({});
  context.Run({x}, {.report = &report});
  EXPECT_EQ(Calls("EnqueueNDRangeKernel"), 1);
  EXPECT_EQ(Calls("EnqueueWriteBuffer"), 1);
  EXPECT_EQ(Calls("CreateBuffer"), 0);
  EXPECT_EQ(report.launches, kLayers);
  EXPECT_EQ(report.chained_launches, kLayers);
  context.Run({x}, {.profile = true, .report = &report});
  EXPECT_EQ(report.chains, 0);
  EXPECT_TRUE(warnings_.empty());
}

TEST_F(ChainTest, ServeChangingSizesOnEightThreads) {
  const auto device = OpenLogged();
  const auto model = Model::Load(Layers(), device);
  std::vector<Tensor> inputs;
  std::vector<Tensor> expected;
  for (const int64_t rows : {300, 301, 777, 5000}) {
    inputs.push_back(Wave({rows, 64}, static_cast<double>(rows)));
    expected.push_back(Apart(device, inputs.back()));
  }
  const auto work = [&](size_t first) {
    RunContext context(model);
    int64_t chains = 0;
    for (size_t turn = first; turn < first + 24; ++turn) {
      const size_t i = turn % inputs.size();
      RunReport report;
      const RunOptions options = {.report = &report, .awaits_chains = true};
      EXPECT_TRUE(SameBits(context.Run({inputs[i]}, options)[0].tensor, expected[i]));
      chains += report.chains;
    }
    EXPECT_GE(chains, 16);
  };
  std::vector<std::future<void>> threads(8);
  for (size_t i = 0; i < threads.size(); ++i) threads[i] = std::async(std::launch::async, work, i);
  for (std::future<void>& thread : threads) thread.get();
}

TEST_F(ChainTest, WaitForSizesToRepeat) {
  RunContext context(Model::Load(Layers(), OpenLogged()));
  context.Run({Wave({300, 64}, 9)}, {.awaits_chains = true});
  RunReport report;
  for (const int64_t rows : {301, 302}) {
    context.Run({Wave({rows, 64}, 9)}, {.report = &report});
    EXPECT_EQ(report.chains, 0);
  }
  context.Run({Wave({302, 64}, 9)}, {.report = &report});
  EXPECT_EQ(report.chains, 1);
}

TEST_F(ChainTest, WrongOnesAreGivenUpAndRemembered) {
  ExpectGivenUp("values", "same bits");
  // The cache has both the program and its verdict.
  ExpectGivenUp("syntax", "same bits");
}

TEST_F(ChainTest, ThoseThatDoNotBuildAreGivenUp) { ExpectGivenUp("syntax", "refuses"); }

TEST_F(ChainTest, ADeviceMayCloseWhileTheyAreBuilt) {
  RunContext context(Model::Load(Layers(), OpenLogged()));
  const Tensor x = Wave({20, 64}, 9);
  const Tensor first = context.Run({x})[0].tensor;
  for (int run = 0; run < 40; ++run) EXPECT_TRUE(SameBits(context.Run({x})[0].tensor, first));
}

// What each of these launches waits for. One is {the storage that it reads, that which it writes}.
std::vector<int64_t> Awaited(Span<std::pair<int, int>> launches, Span<int64_t> offsets,
                             Span<Storage::Kind> kinds) {
  planner::Plan plan;
  plan.chaining.emplace().most_items = 1;
  std::vector<executor::Location> locations;
  for (size_t i = 0; i < kinds.size(); ++i) {
    plan.storages.push_back({.kind = kinds[i], .bytes = 200});
    locations.push_back({.offset = offsets[i]});
  }
  const auto program = std::make_shared<const ocl::ProgramSource>();
  constexpr auto kBuffer = planner::Argument::Kind::kBuffer;
  for (const auto& [read, written] : launches) {
    plan.launches.push_back(
        {.program = program, .arguments = {{kBuffer, 0, read}, {kBuffer, 0, written, true}}});
  }
  const executor::ChainTable table = executor::MakeChainTable(plan, {program}, locations, {});
  constexpr int kAtAwaited = 4;
  std::vector<int64_t> awaited;
  for (size_t at = table.chains.at(0).first_word; at < table.words.size(); at += table.words[at]) {
    awaited.push_back(table.words[at + kAtAwaited]);
  }
  return awaited;
}

TEST(ChainTableTest, LaunchesWaitOnlyWhereTheirMemoryMeets) {
  using Waits = std::vector<int64_t>;
  const std::vector kinds(4, Storage::Kind::kTemporary);
  EXPECT_EQ(Awaited({{0, 1}, {0, 2}, {2, 3}}, {0, 256, 512, 768}, kinds), (Waits{0, 0, 2}));
  // The third result lies where the first input was, and then where its padding was.
  EXPECT_EQ(Awaited({{0, 1}, {2, 3}, {2, 1}}, {0, 256, 512, 0}, kinds), (Waits{0, 1, 1}));
  EXPECT_EQ(Awaited({{0, 1}, {2, 3}, {2, 1}}, {0, 1024, 512, 224}, kinds), (Waits{0, 1, 1}));
}

TEST(ChainTableTest, AnOutputMayBeAnInput) {
  using enum Storage::Kind;
  const std::vector<int64_t> awaited =
      Awaited({{0, 1}, {2, 3}, {2, 1}}, {0, 0, 256, 0}, {kInput, kTemporary, kTemporary, kOutput});
  EXPECT_EQ(awaited[1], 1);
}

}  // namespace
}  // namespace onnxcl
