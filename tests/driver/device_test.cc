#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "runtime/base/atomic_file.h"
#include "runtime/base/digest.h"
#include "runtime/cl/program_cache.h"
#include "runtime/cl/queue.h"
#include "tests/driver/shim_test.h"

namespace onnxcl::ocl {
namespace {

namespace fs = std::filesystem;

TEST(Loader, TakesPlainAndPixelStyleDrivers) {
  for (const char* name : {"fake_plain", "fake_pixel"}) {
    const FunctionTable table = LoadDriver({FakeDriver(name)});
    cl_uint platforms = 0;
    EXPECT_EQ(table.GetPlatformIDs(0, nullptr, &platforms), CL_SUCCESS);
    EXPECT_EQ(platforms, 1);
    EXPECT_NE(table.SetKernelArg, nullptr);
  }
}

TEST(Loader, SaysWhatWasWrongWithEachLibraryAndGoesOnToTheNext) {
  std::vector<std::string> names = {FakeDriver("absent"), FakeDriver("fake_no_platforms"),
                                    FakeDriver("fake_missing_symbols")};
  for (const char* text :
       {"libabsent.so: cannot open", "libfake_no_platforms.so: offers no platform",
        "libfake_missing_symbols.so: lacks clBuildProgram"}) {
    EXPECT_TRUE(Fails(ErrorKind::kNoDevice, text, [&] { LoadDriver(names); }));
  }
  names.push_back(FakeDriver("fake_pixel"));
  EXPECT_EQ(LoadDriver(names).Finish, LoadDriver({FakeDriver("fake_pixel")}).Finish);
}

TEST(SelectDevice, PrefersADiscreteGpuOnAnyPlatform) {
  const std::vector<DeviceInfo> devices = {
      {.index = 0, .type = DeviceType::kCpu, .name = "Xeon", .compute_units = 999, .clock_mhz = 9},
      {.index = 1, .type = DeviceType::kGpu, .name = "Iris Xe", .unified_memory = true},
      {.index = 2, .type = DeviceType::kGpu, .name = "RTX 4090"}};
  for (const auto& [selector, index] : std::map<std::string, int>{
           {"", 2}, {"gpu", 2}, {"cpu", 0}, {"1", 1}, {"IRIS", 1}, {"4090", 2}}) {
    EXPECT_EQ(SelectDevice(devices, selector).index, index) << selector;
  }
  EXPECT_EQ(std::string(SelectDevice({devices[0]}, "").name), "Xeon");
  EXPECT_TRUE(Fails(ErrorKind::kNoDevice, "0: Xeon", [&] { SelectDevice({devices[0]}, "gpu"); }));
  EXPECT_TRUE(Fails(ErrorKind::kNoDevice, "'4'", [&] { SelectDevice(devices, "4"); }));
}

using DeviceTest = ShimTest;

TEST_F(DeviceTest, SharesTheApplicationsContextAndBuffers) {
  const auto application = Open();
  const auto device = Open({.context = application->context_handle()});
  EXPECT_EQ(device->device_handle(), application->device_handle());
  const auto buffer = application->buffers().Allocate(100);
  EXPECT_EQ(BufferHandle(*WrapBuffer(*device, buffer->handle(), 100)), buffer->handle());
  EXPECT_TRUE(Fails(ErrorKind::kInvalidInput, "holds 100 bytes",
                    [&] { WrapBuffer(*device, buffer->handle(), 101); }));
  EXPECT_TRUE(Fails(ErrorKind::kInvalidInput, "another OpenCL context",
                    [&] { WrapBuffer(*Open(), buffer->handle(), 100); }));
}

TEST_F(DeviceTest, PoolReusesBuffersAndBoundsItsSpares) {
  auto device = Open();
  const uint64_t first = device->buffers().Acquire(5000)->id();
  EXPECT_EQ(device->buffers().Acquire(4800)->id(), first);
  constexpr int64_t kLargest = 40 << 20;
  for (int64_t bytes = 1 << 20; bytes <= kLargest; bytes += 1 << 20) {
    EXPECT_GE(device->buffers().Acquire(bytes)->bytes(), bytes);
  }
  EXPECT_LT(device->statistics().allocations, 20);
  EXPECT_LT(device->statistics().bytes_allocated, 3 * kLargest);
  device->buffers().FreeSpares();
  EXPECT_EQ(device->statistics().bytes_allocated, 0);

  const auto survivor = device->buffers().Acquire(1);
  device.reset();
}

class CacheTest : public ShimTest {
 protected:
  static ProgramSource Storing(int value) {
    return {.kernel_name = "store",
            .text = absl::StrCat("kernel __attribute__((reqd_work_group_size(1, 1, 1))) ",
                                 "void store(global int* x) { *x = ", value, "; }")};
  }

  static int Stored(const Device& device, const Program& program) {
    const auto kernel = program.NewKernel();
    const auto buffer = device.buffers().Allocate(sizeof(int));
    cl_mem memory = buffer->handle();
    Check(Driver().SetKernelArg(kernel.get(), 0, sizeof(cl_mem), &memory), "clSetKernelArg");
    int value = 0;
    Queue queue(device, /*profiling=*/false);
    queue.Launch(kernel.get(), {1, 1, 1}, {1, 1, 1});
    queue.Read(*buffer, 0, &value, sizeof(value));
    queue.Finish();
    return value;
  }

  // Runs the program on a new device, and says whether it had to be built from source.
  bool Rebuilds(const ProgramSource& source, int expected, DeviceOptions options = {}) {
    if (options.cache_dir.empty()) options.cache_dir = folder();
    const auto device = Open(options);
    EXPECT_EQ(Stored(*device, device->programs().Get(source)), expected);
    EXPECT_EQ(device->statistics().programs_built + device->statistics().programs_from_cache, 1);
    return device->statistics().programs_built == 1;
  }

  static std::vector<fs::path> Files(const std::string& in) {
    return {fs::directory_iterator(in), fs::directory_iterator()};
  }

  // The child exits with 0 if `body` gives true.
  template <typename Body>
  static pid_t Spawn(Body body) {
    const pid_t child = fork();
    if (child == 0) _exit(body() ? 0 : 1);
    return child;
  }

  static bool Succeeds(pid_t child) {
    int status = -1;
    waitpid(child, &status, 0);
    return status == 0;
  }
};

TEST_F(CacheTest, IsKeyedBySourceOptionsAndDriver) {
  ProgramSource source = Storing(1);
  EXPECT_TRUE(Rebuilds(source, 1));
  EXPECT_FALSE(Rebuilds(source, 1));
  EXPECT_TRUE(Rebuilds(Storing(2), 2));
  Play({.driver_version = "updated"});
  EXPECT_TRUE(Rebuilds(source, 1));
  source.options = "-cl-mad-enable";
  EXPECT_TRUE(Rebuilds(source, 1));
}

TEST_F(CacheTest, ABadFileCostsOneRebuild) {
  Rebuilds(Storing(2), 2);
  const std::string foreign = TryReadFile(Files(folder() + "/programs")[0], SIZE_MAX).value();
  fs::remove_all(folder() + "/programs");
  Rebuilds(Storing(1), 1);
  const fs::path path = Files(folder() + "/programs")[0];
  const std::string good = TryReadFile(path, SIZE_MAX).value();
  std::string flipped = good;
  flipped[good.size() / 2] ^= 1;
  std::string newer = good;
  ++newer[good.find('\n') - 1];

  for (const std::string& bad : {std::string(), good.substr(0, good.size() - 1), flipped, newer,
                                 foreign, EncodeCacheFile(path.stem(), "refused by the driver")}) {
    WriteFileAtomically(path, bad);
    EXPECT_TRUE(Rebuilds(Storing(1), 1));
    EXPECT_FALSE(Rebuilds(Storing(1), 1));
  }
}

TEST_F(CacheTest, AFolderThatCannotBeWrittenGivesAWarning) {
  // Permissions do not stop root, but a file in the folder's place does.
  WriteFileAtomically(folder() + "/file", "");
  std::string warnings;
  const auto log = [&](LogLevel level, const std::string& message) {
    if (level == LogLevel::kWarning) warnings += message;
  };
  EXPECT_TRUE(Rebuilds(Storing(1), 1, {.cache_dir = folder() + "/file", .log = log}));
  EXPECT_NE(warnings.find("not being cached: cannot write"), std::string::npos) << warnings;
}

TEST_F(CacheTest, AReadOnlyFolderIsStillRead) {
  Rebuilds(Storing(1), 1);
  const std::string programs = folder() + "/programs";
  fs::permissions(Files(programs)[0], fs::perms::owner_read);
  fs::permissions(programs, fs::perms::owner_read | fs::perms::owner_exec);
  EXPECT_FALSE(Rebuilds(Storing(1), 1));
  EXPECT_TRUE(Rebuilds(Storing(2), 2));
  fs::permissions(programs, fs::perms::owner_all);
}

TEST_F(CacheTest, BuildsEachSourceOfABatchOnceAndShowsProgress) {
  std::string progress;
  const auto device = Open({.log = [&](LogLevel, const std::string& text) { progress = text; }});
  const ProgramSource one = Storing(1);
  const ProgramSource one_again = Storing(1);
  const ProgramSource two = Storing(2);
  const auto programs = device->programs().GetAll({&one, &two, &one_again});
  EXPECT_EQ(programs[0], programs[2]);
  EXPECT_NE(programs[0], programs[1]);
  EXPECT_EQ(Calls("BuildProgram"), 2);
  EXPECT_EQ(progress, "compiling kernels: 2 of 2");
}

class BundleTest : public CacheTest {
 protected:
  // All have the same names for their macro, type, function and kernel.
  static ProgramSource Part(const std::string& value) {
    return {.kernel_name = "store", .text = absl::StrCat("#define VALUE ", value, R"(
#ifndef ONCE_TEST
#define ONCE_TEST
#define INLINE static inline
#if 1
#endif
int twice(int x) { return 2 * x; }
#endif
typedef int Values[VALUE];
INLINE int value(void) { return sizeof(Values) / twice(2); }
kernel void store(global int* x) { *x = value(); })")};
  }

  // What each stores, in a new cache over the same folder.
  std::vector<int> Run(Span<const ProgramSource*> sources) {
    const auto device = Open({.cache_dir = folder()});
    ProgramCache cache(*device, /*bundle_size=*/3);
    std::vector<int> values;
    for (const Program* program : cache.GetAll(sources))
      values.push_back(Stored(*device, *program));
    return values;
  }
};

TEST_F(BundleTest, BuildsSourcesTogetherAndLoadsEachByItself) {
  const ProgramSource a = Part("1"), b = Part("2"), c = Part("3"), d = Part("4");
  EXPECT_EQ(Run({&a, &b, &c, &d}), (std::vector{1, 2, 3, 4}));
  EXPECT_EQ(Calls("CreateProgramWithSource"), 2);
  EXPECT_EQ(Run({&c, &b}), (std::vector{3, 2}));
  EXPECT_EQ(Calls("CreateProgramWithSource"), 2);
  EXPECT_EQ(Calls("CreateProgramWithBinary"), 1);
}

TEST_F(BundleTest, APartThatFailsToBuildIsNamedAlone) {
  const ProgramSource good = Part("1"), bad = Part("no_such_name");
  EXPECT_TRUE(Fails(ErrorKind::kDevice, "for kernel store on", [&] { Run({&good, &bad}); }));
  EXPECT_EQ(Run({&good}), std::vector{1});
}

TEST_F(CacheTest, CachesTheEditedBinary) {
  static std::string replacement;
  replacement = Open()->programs().Get(Storing(2)).Binary();
  ProgramSource source = Storing(1);
  source.edit_binary = [](std::string binary) { return binary.assign(replacement); };
  EXPECT_TRUE(Rebuilds(source, 2));
  EXPECT_FALSE(Rebuilds(source, 2));
  EXPECT_TRUE(Rebuilds(Storing(1), 1));
}

TEST_F(CacheTest, AFailedBuildShowsTheCompilersLog) {
  const ProgramSource source = {.kernel_name = "k", .text = "kernel void k() { no_such_name; }"};
  EXPECT_TRUE(Fails(ErrorKind::kDevice, "no_such_name", [&] { Open()->programs().Get(source); }));
}

TEST_F(CacheTest, TheSizeCapEvictsTheLeastRecentlyUsed) {
  const BinaryStore store(folder(), 2500);
  for (const char* name : {"a", "b"}) store.Save(Digest(name), std::string(1000, 'x'));
  WriteFileAtomically(folder() + "/notes.txt", "not the cache's");
  WriteFileAtomically(folder() + "/dead.program.partial-1-2", "abandoned");
  for (const fs::path& path : Files(folder())) {
    fs::last_write_time(path, fs::last_write_time(path) - std::chrono::hours(2));
  }
  store.Load(Digest("a"));
  store.Save(Digest("c"), std::string(1000, 'x'));
  store.Trim();
  EXPECT_TRUE(store.Load(Digest("a")) && store.Load(Digest("c")));
  EXPECT_TRUE(fs::exists(folder() + "/notes.txt"));
  EXPECT_EQ(Files(folder()).size(), 3);

  Rebuilds(Storing(1), 1, {.max_cache_bytes = 100});
  EXPECT_TRUE(Files(folder() + "/programs").empty());
}

TEST_F(CacheTest, AFullDiskLeavesTheOldFile) {
  const std::string path = folder() + "/file";
  WriteFileAtomically(path, "old");
  EXPECT_TRUE(Succeeds(Spawn([&] {
    const rlimit limit = {1000, 1000};
    setrlimit(RLIMIT_FSIZE, &limit);
    std::signal(SIGXFSZ, SIG_IGN);
    return Fails(ErrorKind::kInvalidInput, "cannot write",
                 [&] { WriteFileAtomically(path, std::string(5000, 'x')); });
  })));
  EXPECT_EQ(TryReadFile(path, SIZE_MAX), "old");
  EXPECT_EQ(Files(folder()).size(), 1);
}

TEST_F(CacheTest, AKillDuringAWriteLeavesAWholeFile) {
  const BinaryStore store(folder(), INT64_MAX);
  const std::string binary(1 << 20, 'x');
  store.Save("key", binary);
  for (int attempt = 0; attempt < 5; ++attempt) {
    const size_t files = Files(folder()).size();
    const pid_t writer = Spawn([&]() -> bool {
      while (true) store.Save("key", binary);
    });
    ASSERT_GT(writer, 0);
    while (Files(folder()).size() == files) std::this_thread::yield();
    kill(writer, SIGKILL);
    EXPECT_FALSE(Succeeds(writer));
    EXPECT_TRUE(store.Load("key") == binary);
  }
}

TEST_F(CacheTest, TwoProcessesNeverSeeEachOthersHalfWrittenFiles) {
  const BinaryStore store(folder(), INT64_MAX);
  const auto write_and_read = [&](char filling) {
    for (int i = 0; i < 100; ++i) {
      store.Save("key", std::string(50'000, filling));
      store.Trim();
      if (!store.Load("key")) return false;
    }
    return true;
  };
  const pid_t other = Spawn([&] { return write_and_read('a'); });
  EXPECT_TRUE(write_and_read('b'));
  EXPECT_TRUE(Succeeds(other));
}

}  // namespace
}  // namespace onnxcl::ocl
