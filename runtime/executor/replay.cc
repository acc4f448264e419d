#include "runtime/executor/replay.h"

#include <bit>
#include <utility>

#include "runtime/base/error.h"

namespace onnxcl::executor {
namespace {

// Qualcomm's drivers bound the length of a recording.
constexpr int kMostLaunches = 256;

}  // namespace

bool Replay::Repeats(Stream& stream, Span<Location> locations, Span<int64_t> dims) {
  if (!stream.records()) return false;
  std::vector<int64_t> key(dims.begin(), dims.end());
  key.push_back(std::bit_cast<int64_t>(stream.pacer().gflops()));
  for (const auto& [buffer, offset] : locations) {
    key.insert(key.end(), {buffer != nullptr ? static_cast<int64_t>(buffer->id()) : 0, offset});
  }
  if (holds_arguments_ && key == key_) return true;
  key_ = std::move(key);
  holds_arguments_ = false;
  parts_.clear();
  return false;
}

bool Replay::Enqueue(Stream& stream, const planner::Plan& plan, Span<BoundKernel> kernels,
                     Span<int64_t> dims, const std::function<void(double)>& queued) {
  // A recording cannot be in the queue twice.
  if (!parts_.empty() && queued_at_ == stream.waits()) return false;
  try {
    if (parts_.empty()) parts_ = Record(stream, plan, kernels, dims);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kDevice) throw;
    stream.StopRecording(error.what());
    return false;
  }
  queued_at_ = stream.waits();
  for (const Part& part : parts_) {
    stream.Keep(part.recording);
    part.recording->Enqueue();
    queued(part.ms);
  }
  stream.CountReplay();
  return true;
}

std::vector<Replay::Part> Replay::Record(Stream& stream, const planner::Plan& plan,
                                         Span<BoundKernel> kernels, Span<int64_t> dims) {
  std::vector<Part> parts;
  for (size_t i = 0; i < plan.launches.size(); ++i) {
    if (!HasWork(plan.launches[i], dims)) continue;
    for (const Slice& slice : stream.pacer().Cut(plan.launches[i], dims)) {
      if (parts.empty() || stream.pacer().Fills(parts.back().ms) ||
          parts.back().launches == kMostLaunches) {
        if (!parts.empty()) parts.back().recording->End();
        parts.push_back({ocl::Recording::Begin(stream.device(), stream.queue())});
      }
      parts.back().recording->Add(kernels[i].kernel(), slice.range);
      parts.back().ms += slice.ms;
      ++parts.back().launches;
    }
  }
  if (!parts.empty()) parts.back().recording->End();
  return parts;
}

}  // namespace onnxcl::executor
