// Running one step by itself, and judging what it gives.

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <utility>

#include "runtime/base/error.h"
#include "runtime/cl/program_cache.h"
#include "runtime/cl/signals.h"
#include "runtime/compiler/checks/known_answer.h"
#include "runtime/compiler/checks/step.h"
#include "runtime/executor/bound_kernel.h"

namespace onnxcl::compiler {
namespace {

using planner::Plan;
using planner::Site;
using planner::Storage;

// Far above rounding, since a false alarm would refuse a sound driver, and far below what a wrong
// address, lane or operation does.
constexpr Noise kFloatNoise = {.in_formulas = 1e-5, .in_results = 1e-4};
constexpr Noise kHalfNoise = {.in_formulas = 2e-3, .in_results = 1e-2};
// A small result is tried with other data until this many elements have been judged.
constexpr int64_t kEnoughElements = 32;
constexpr int kMostSeeds = 4;

Noise NoiseFor(Span<const Site*> sites, Precision precision) {
  const auto is_narrow = [](const planner::Operand& x) { return IsNarrowFloat(x.dtype); };
  const bool has_narrow = std::ranges::any_of(sites, [&](const Site* site) {
    return is_narrow(site->output) || std::ranges::any_of(site->inputs, is_narrow);
  });
  Noise noise = has_narrow || precision != Precision::kFp32 ? kHalfNoise : kFloatNoise;
  // Errors grow with the length of a sum.
  const Site& last = *sites.back();
  const Crop crop(last, Box::Whole(last.output.shape));
  const int64_t terms = std::max(crop.depth, crop.domain.size() / crop.result.size());
  noise.in_results = std::max(noise.in_results, 1e-6 * std::sqrt(static_cast<double>(terms)));
  return noise;
}

bool Writes(const Step& step, int storage) {
  return std::ranges::any_of(step.launches, [&](const planner::Launch* launch) {
    return std::ranges::any_of(launch->arguments, [&](const planner::Argument& argument) {
      return argument.written && argument.storage == storage;
    });
  });
}

// Gives the storages in `before` that the step writes, as it leaves them.
HostMemory Run(const ocl::Device& device, const Plan& plan, const Step& step,
               const HostMemory& before, Span<int64_t> dims) {
  const Tensor zeros(DType::kInt32, {planner::kCounterCount});
  HostMemory after;
  std::map<int, std::shared_ptr<ocl::Buffer>> buffers;
  std::vector<executor::Location> locations(plan.storages.size());
  ocl::Queue queue(device, /*profiling=*/false);
  const auto provide = [&](int index) {
    const Storage& storage = plan.storages[index];
    const int64_t bytes = planner::AlignStorage(storage.bytes.In(dims));
    planner::CheckStorageFits(plan, index, bytes, device.info().max_allocation_bytes,
                              device.info().name);
    buffers[index] = device.buffers().Allocate(bytes);
    locations[index].buffer = buffers[index].get();
    const Tensor* contents = before.Find(index);
    if (contents == nullptr && storage.kind == Storage::Kind::kUploaded) contents = &storage.tensor;
    if (storage.kind == Storage::Kind::kCounters) contents = &zeros;
    // Anything else would be another step's, of which the known answer knows nothing.
    ONNXCL_ASSERT(contents != nullptr || Writes(step, index));
    if (contents != nullptr)
      queue.Write(*buffers[index], 0, contents->data(), contents->byte_size());
  };
  for (const planner::Launch* launch : step.launches) {
    planner::CheckArgumentRanges(*launch, dims);
    for (const int storage : planner::StoragesOf(*launch)) {
      if (!buffers.contains(storage)) provide(storage);
    }
    if (!planner::HasWork(*launch, dims)) continue;
    executor::BoundKernel(*launch, 0, device.programs().Get(*launch->program))
        .Enqueue(queue, locations, dims);
  }
  for (const auto& [storage, buffer] : buffers) {
    if (before.Find(storage) == nullptr || !Writes(step, storage)) continue;
    Tensor contents(DType::kUInt8, {before.Find(storage)->byte_size()});
    after.Set(storage, contents);
    queue.Read(*buffer, 0, contents.mutable_data(), contents.byte_size());
  }
  queue.Finish();
  return after;
}

// The median, which a mask's huge values do not move.
double TypicalSize(std::vector<double> values) {
  std::erase_if(values, [](double x) { return x == 0 || !std::isfinite(x); });
  if (values.empty()) return 0;
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle, {}, [](double x) { return std::abs(x); });
  return std::abs(*middle);
}

// Compares the results of one run with the known answers.
class Judge {
 public:
  Judge(Span<const Site*> sites, HostMemory& inputs, Span<int64_t> dims, const Noise& noise)
      : sites_(sites), inputs_(inputs), dims_(dims), noise_(noise) {}

  // What is wrong, or nothing.
  std::string Compare(const Site& site, const Crop& crop, const Tensor& result) {
    const Tensor answer = KnownAnswer(sites_, inputs_, dims_).Of(site, crop);
    const std::vector<double> expected = answer.ToDoubles();
    const bool is_float = IsFloat(answer.dtype());
    const double typical = TypicalSize(expected);
    std::vector<double> slack;
    for (int64_t i = 0; i < answer.size(); ++i) {
      if (!std::isfinite(expected[i])) continue;
      judged_ += expected[i] != 0 ? 1 : 0;
      if (result.GetBits(i) == answer.GetBits(i)) continue;
      const double error =
          std::max(std::abs(result.GetDouble(i) - expected[i]), is_float ? 0. : 1.);
      const double allowed = is_float ? noise_.in_results * (std::abs(expected[i]) + typical) +
                                            std::numeric_limits<float>::min()
                                      : 0;
      if (error <= allowed) continue;
      if (slack.empty()) slack = Slack(site, crop, expected);
      if (std::isinf(slack[i]) || error <= allowed + slack[i]) continue;
      return absl::StrCat("gives ", result.GetDouble(i), " for a known answer of ", expected[i]);
    }
    return "";
  }

  int64_t judged() const { return judged_; }

 private:
  // A formula may round, compare or cancel, and so make much of a small error. Each draw of noise
  // is tried with both signs, so that one of them crosses a step that the exact value lies on.
  std::vector<double> Slack(const Site& site, const Crop& crop, Span<double> expected) const {
    std::vector<double> slack(expected.size());
    for (int draw = 0; draw < 6; ++draw) {
      const double sign = draw % 2 == 0 ? 1 : -1;
      const Noise noise = {sign * noise_.in_formulas, sign * noise_.in_results, draw / 2};
      const Tensor noisy = KnownAnswer(sites_, inputs_, dims_, noise).Of(site, crop);
      for (int64_t i = 0; i < noisy.size(); ++i) {
        const double moved = std::abs(noisy.GetDouble(i) - expected[i]);
        slack[i] = std::isfinite(moved) ? std::max(slack[i], 2 * moved) : INFINITY;
      }
    }
    return slack;
  }

  Span<const Site*> sites_;
  HostMemory& inputs_;
  Span<int64_t> dims_;
  Noise noise_;
  int64_t judged_ = 0;
};

}  // namespace

std::string CheckStep(const ocl::Device& device, const Plan& plan, const Step& step,
                      Precision precision, const std::string& crash_note, std::mutex& turn) {
  const std::vector<const Site*> sites = step.Sites();
  const std::vector<int64_t> dims = plan.symbols->ActualValues();
  const Noise noise = NoiseFor(sites, precision);
  int64_t judged = 0;
  // A miscompiled kernel is wrong again on other data, and a near tie is not.
  bool was_wrong = false;
  for (int seed = 0; seed < kMostSeeds && (was_wrong || judged < kEnoughElements); ++seed) {
    HostMemory inputs = HostMemory::MadeUp(plan, sites, seed);
    const HostMemory results = [&] {
      const std::lock_guard lock(turn);
      const ocl::CrashNote note(crash_note, ocl::CrashNote::Blames::kAnyThread);
      return Run(device, plan, step, inputs, dims);
    }();
    Judge judge(sites, inputs, dims, noise);
    std::string wrong;
    for (const Site* site : sites) {
      // A claimed node's result may exist only within the kernel.
      if (site != sites.back() && results.Find(site->output.storage) == nullptr) continue;
      for (const Box& box : SampleBoxes(*site)) {
        if (!wrong.empty()) break;
        wrong = judge.Compare(*site, Crop(*site, box), results.Read(site->output, box));
      }
    }
    if (!wrong.empty() && std::exchange(was_wrong, true)) return wrong;
    judged += judge.judged();
  }
  return "";
}

}  // namespace onnxcl::compiler
