#include "runtime/selftest/timings.h"

#include <algorithm>
#include <chrono>
#include <limits>

#include "absl/strings/str_cat.h"
#include "cl_kernels/templates.h"
#include "runtime/cl/arguments.h"
#include "runtime/cl/program_cache.h"
#include "runtime/compiler/checks/kernel_checks.h"
#include "runtime/compiler/device_plan.h"
#include "runtime/executor/plan_runner.h"

namespace onnxcl::selftest {
namespace {

constexpr int kRuns = 5;
constexpr int64_t kVectorBytes = 16;
// Past the caches of phones.
constexpr int64_t kMostBytes = int64_t{64} << 20;
constexpr double kShortestMs = 10;

class CeilingMeter {
 public:
  explicit CeilingMeter(const ocl::Device& device)
      : device_(device),
        bytes_(std::min(kMostBytes, device.info().max_allocation_bytes) / 4096 * 4096),
        in_(device.buffers().Allocate(bytes_)),
        out_(device.buffers().Allocate(bytes_)),
        queue_(device, /*profiling=*/true) {
    const std::vector<float> halves(bytes_ / sizeof(float), 0.5F);
    queue_.Write(*in_, 0, halves.data(), bytes_);
    queue_.Finish();
  }

  double Gflops(const std::string& kernel, int lanes) {
    constexpr double kFlopsPerLane = 16;
    constexpr cl_int kMostRounds = 1 << 20;
    Use(kernel);
    const int64_t items = std::min<int64_t>(int64_t{4096} * device_.info().compute_units,
                                            bytes_ / ByteSize(DType::kFloat32, lanes));
    for (cl_int rounds = 64;; rounds *= 4) {
      const double ms = BestMs(items, rounds);
      if (ms < kShortestMs && rounds < kMostRounds) continue;
      return kFlopsPerLane * lanes * rounds * static_cast<double>(items) / ms * 1e-6;
    }
  }

  double GigabytesPerSecond() {
    Use("copy_ceiling");
    return 2 * static_cast<double>(bytes_) / BestMs(bytes_ / kVectorBytes, 0) * 1e-6;
  }

  double LaunchMicroseconds() {
    constexpr int kLaunches = 200;
    Use("copy_ceiling");
    BestMs(static_cast<int64_t>(group_), 0);
    ocl::Queue plain(device_, /*profiling=*/false);
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kLaunches; ++i) plain.Launch(kernel_.get(), {group_, 1, 1}, {group_, 1, 1});
    plain.Finish();
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    return time.count() / kLaunches;
  }

 private:
  void Use(const std::string& kernel) {
    const ocl::Program& program =
        device_.programs().Get({kernel, std::string(KernelTemplate("standalone/ceiling.cl"))});
    kernel_ = program.NewKernel();
    group_ = std::min<int64_t>(
        {128, program.max_work_group_size(), device_.info().max_work_item_sizes[0]});
  }

  double BestMs(int64_t items, cl_int rounds) {
    ocl::SetArguments(kernel_.get(), out_->handle(), in_->handle(), rounds);
    double best = std::numeric_limits<double>::infinity();
    for (int run = 0; run < kRuns; ++run) {
      const auto event =
          queue_.Launch(kernel_.get(), {items / group_ * group_, 1, 1}, {group_, 1, 1});
      queue_.Finish();
      const ocl::Interval time = ocl::TimeOf(event.get());
      best = std::min(best, static_cast<double>(time.end_ns - time.start_ns) * 1e-6);
    }
    return best;
  }

  const ocl::Device& device_;
  int64_t bytes_;
  std::shared_ptr<ocl::Buffer> in_;
  std::shared_ptr<ocl::Buffer> out_;
  ocl::Queue queue_;
  ocl::Owned<cl_kernel> kernel_;
  size_t group_ = 1;
};

struct Product {
  const char* name;
  Extents a;
  Extents b;
  // Of a convolution; 0 for a MatMul.
  int64_t groups = 0;
};

ir::Value Multiply(Sketch& sketch, const Product& product, DType dtype) {
  const bool is_integer = !IsFloat(dtype);
  const ir::Value a = sketch.RandomInput(dtype, ToShape(product.a));
  const ir::Value b = sketch.RandomConstant(is_integer ? DType::kInt8 : dtype, ToShape(product.b));
  if (product.groups == 0) {
    return is_integer ? sketch.IntegerMatMul(a, b, nullptr, nullptr) : sketch.MatMul(a, b);
  }
  const Shape pads(2, product.b.back() / 2);
  const ir::ConvOp op = {{{}, {}, {}, pads, pads}, product.groups};
  return is_integer ? sketch.IntegerConv(a, b, nullptr, nullptr, op) : sketch.Conv(a, b, op);
}

}  // namespace

Ceilings MeasureCeilings(const ocl::Device& device) {
  CeilingMeter meter(device);
  Ceilings ceilings = {.fp32_gflops = meter.Gflops("float_ceiling", 4),
                       .gigabytes_per_second = meter.GigabytesPerSecond(),
                       .launch_microseconds = meter.LaunchMicroseconds()};
  if (device.info().type == ocl::DeviceType::kCpu) {
    ceilings.fp32_gflops = std::max(ceilings.fp32_gflops, meter.Gflops("wide_ceiling", 16));
  }
  if (device.info().HasExtension("cl_khr_fp16"))
    ceilings.fp16_gflops = meter.Gflops("half_ceiling", 4);
  return ceilings;
}

std::vector<Problem> TimedProblems() {
  struct Type {
    const char* name;
    DType dtype;
    Precision precision = Precision::kFp32;
  };
  const std::vector<Type> types = {{"f32", DType::kFloat32},
                                   {"f16", DType::kFloat16},
                                   {"half_math", DType::kFloat16, Precision::kFp16Fast},
                                   {"u8s8", DType::kUInt8}};
  const std::vector<Product> products = {
      {"matmul", {256, 768}, {768, 768}},
      {"matmul_vector", {1, 2048}, {2048, 2048}},
      {"conv2d", {1, 64, 56, 56}, {64, 64, 3, 3}, 1},
      {"conv2d_pointwise", {1, 256, 28, 28}, {256, 256, 1, 1}, 1},
      {"conv2d_depthwise", {1, 96, 56, 56}, {96, 1, 3, 3}, 96}};
  std::vector<Problem> problems;
  for (const Type& type : types) {
    const DType dtype = type.dtype;
    for (const Product& product : products) {
      problems.push_back({absl::StrCat(product.name, "/", type.name),
                          [=](Sketch& sketch) { return Multiply(sketch, product, dtype); },
                          type.precision});
    }
    if (!IsFloat(dtype) || type.precision != Precision::kFp32) continue;
    problems.push_back({absl::StrCat("softmax/", type.name), [=](Sketch& sketch) {
                          return sketch.Softmax(sketch.RandomInput(dtype, {3072, 256}), {1});
                        }});
  }
  return problems;
}

Timing Time(const ocl::Device& device, const Problem& problem) {
  const compiler::Instance instance(problem);
  const std::shared_ptr<const planner::Plan> plan = compiler::KernelChecks(device).Plan(
      *instance.graph, {.device = device.info(), .model = {.precision = problem.precision}});
  Timing timing;
  executor::PlanRunner runner(device, plan, instance.inputs, {.guard = false});
  for (const double ms : runner.Time(kRuns)) timing.ms += ms;
  for (const planner::Launch& launch : plan->launches) {
    timing.kernels.push_back(compiler::ChoiceOf(launch).ToString());
    timing.flops += static_cast<double>(launch.flops.actual());
    timing.bytes_moved += static_cast<double>(launch.bytes_moved.actual());
  }
  return timing;
}

}  // namespace onnxcl::selftest
