#include "runtime/executor/pacer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "runtime/executor/bound_kernel.h"

namespace onnxcl::executor {
namespace {

// What moving a byte and starting a launch cost on a phone.
constexpr double kFlopsPerByte = 8;
constexpr double kLaunchMs = 0.02;
// How far the learned speed may be from the guess, and move after one wait.
constexpr double kMostError = 16;
constexpr double kMostChange = 4;
// A smaller change is not worth making recordings again.
constexpr double kLeastChange = 1.4;

double Milliseconds(Pacer::Clock::duration time) {
  return std::chrono::duration<double, std::milli>(time).count();
}

}  // namespace

Pacer::Pacer(const ocl::Pacing& pacing, int compute_units)
    : slice_ms_(pacing.slice_ms),
      cuts_(pacing.slice_ms > 0),
      guessed_gflops_(pacing.gflops),
      gflops_(pacing.gflops),
      compute_units_(std::max(compute_units, 1)) {}

Span<Slice> Pacer::Cut(const planner::Launch& launch, Span<int64_t> dims) {
  const ocl::Range whole = RangeOf(launch, dims);
  const int64_t repeats = launch.repeats.In(dims);
  const double turn_share = 1 / static_cast<double>(std::max<int64_t>(repeats, 1));
  slices_.assign(repeats, {whole, turn_share});
  if (slice_ms_ <= 0) return slices_;
  const double work = static_cast<double>(launch.flops.In(dims)) +
                      kFlopsPerByte * static_cast<double>(launch.bytes_moved.In(dims));
  const double ms = work / gflops_ * 1e-6;
  if (repeats != 1 || !cuts_) {
    for (Slice& turn : slices_) turn.ms = ms * turn_share + kLaunchMs;
    return slices_;
  }
  const Extents counts = {launch.groups[0].In(dims), launch.groups[1].In(dims),
                          launch.groups[2].In(dims)};
  const auto axis = static_cast<size_t>(std::ranges::max_element(counts) - counts.begin());
  const int64_t groups = counts[axis];
  // Each slice gives every compute unit the same number of groups, and at least one.
  const double parts = std::max(std::round(ms / slice_ms_), 1.0);
  const int64_t unit = std::max<int64_t>(compute_units_ / (ElementCount(counts) / groups), 1);
  const double units = std::ceil(static_cast<double>(groups) / parts / static_cast<double>(unit));
  const int64_t step = std::max<int64_t>(static_cast<int64_t>(units), 1) * unit;
  slices_.clear();
  for (int64_t first = 0; first < groups; first += step) {
    const int64_t count = std::min(step, groups - first);
    const double share = static_cast<double>(count) / static_cast<double>(groups);
    Slice& slice = slices_.emplace_back(Slice{whole, share, ms * share + kLaunchMs});
    slice.range.offset[axis] = first * whole.local[axis];
    slice.range.global[axis] = count * whole.local[axis];
  }
  return slices_;
}

void Pacer::Add(ocl::Queue& queue, double ms, bool holds_back) {
  if (slice_ms_ <= 0) return;
  if (!first_queued_) first_queued_ = Clock::now();
  queued_ms_ += ms;
  unflushed_ms_ += ms;
  if (!Fills(unflushed_ms_)) return;
  unflushed_ms_ = 0;
  const ocl::Owned<cl_event> before = std::exchange(flushed_, holds_back ? queue.Mark() : nullptr);
  queue.Flush();
  if (holds_back && before != nullptr) ocl::WaitFor(before.get());
}

void Pacer::Learn(Clock::time_point start) {
  if (first_queued_) {
    const Clock::time_point now = Clock::now();
    const double taken_ms = Milliseconds(now - *first_queued_);
    const double factor = std::clamp(queued_ms_ / taken_ms, 1 / kMostChange, kMostChange);
    // If the device had already finished, it is only known to be at least this quick.
    const bool was_busy = flushed_ != nullptr || Milliseconds(now - start) > taken_ms / 4;
    const bool is_telling = std::max(queued_ms_, taken_ms) > slice_ms_;
    if (is_telling && (factor > kLeastChange || (was_busy && factor < 1 / kLeastChange))) {
      gflops_ =
          std::clamp(gflops_ * factor, guessed_gflops_ / kMostError, guessed_gflops_ * kMostError);
    }
  }
  Forget();
}

void Pacer::Forget() {
  flushed_.reset();
  first_queued_.reset();
  queued_ms_ = unflushed_ms_ = 0;
}

}  // namespace onnxcl::executor
