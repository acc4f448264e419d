#include "runtime/executor/launch_probes.h"

#include <array>
#include <memory>
#include <string>

#include "cl_kernels/templates.h"
#include "runtime/base/error.h"
#include "runtime/cl/arguments.h"
#include "runtime/cl/probe.h"
#include "runtime/cl/program_cache.h"
#include "runtime/cl/recording.h"

namespace onnxcl::executor {
namespace {

constexpr size_t kLength = 64;
constexpr size_t kGroupSize = 2;
constexpr int kRounds = 2;

// They overlap, and the second is at an offset.
struct MixLaunch {
  ocl::Range range() const { return {{kLength, 1, 1}, {kGroupSize, 1, 1}, {start, 0, 0}}; }

  size_t start;
  cl_uint amount;
};
constexpr std::array<MixLaunch, 2> kLaunches = {{{0, 1}, {kLength / 2, 7}}};

using Words = std::array<cl_uint, 2 * kLength>;

Words Expected(bool has_slices) {
  Words words = {};
  for (int round = 0; round < kRounds; ++round) {
    for (const auto [start, amount] : kLaunches) {
      for (size_t at = start; at < start + kLength; ++at) {
        words[at] = words[at] * 3 + amount + (has_slices ? at : at - start) / kGroupSize;
      }
    }
  }
  return words;
}

Words Mixed(const ocl::Device& device, const ocl::Program& program, bool records) {
  Words words = {};
  const std::shared_ptr<ocl::Buffer> buffer = device.buffers().Allocate(sizeof(words));
  const std::array kernels = {program.NewKernel(), program.NewKernel()};
  ocl::Queue queue(device, /*profiling=*/false);
  queue.Write(*buffer, 0, words.data(), sizeof(words));
  const auto recording = records ? ocl::Recording::Begin(device, queue) : nullptr;
  for (size_t i = 0; i < kernels.size(); ++i) {
    ocl::SetArguments(kernels[i].get(), buffer->handle(), kLaunches[i].amount);
    if (records) recording->Add(kernels[i].get(), kLaunches[i].range());
  }
  if (records) recording->End();
  for (int round = 0; round < kRounds; ++round) {
    if (records) recording->Enqueue();
    for (size_t i = 0; i < kernels.size() && !records; ++i) {
      queue.Launch(kernels[i].get(), kLaunches[i].range());
    }
    queue.Read(*buffer, 0, words.data(), sizeof(words));
    queue.Finish();
  }
  return words;
}

bool Works(const ocl::Device& device, const std::string& subject, bool records) {
  const ocl::ProgramSource source = {
      .kernel_name = "mix_words", .text = std::string(KernelTemplate("standalone/mix_words.cl"))};
  std::string cause = "they give a wrong answer";
  try {
    const ocl::Program& program = device.programs().Get(source);
    const auto is_right = [&] {
      return Mixed(device, program, records) == Expected(device.pacing().slice_ms > 0);
    };
    if (ocl::PassesProbe(device, subject, source, is_right)) return true;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kDevice) throw;
    cause = error.what();
  }
  device.Log(LogLevel::kWarning, absl::StrCat("not using ", subject, ": ", cause));
  return false;
}

}  // namespace

bool SlicesWork(const ocl::Device& device) { return Works(device, "slices", /*records=*/false); }

bool RecordingWorks(const ocl::Device& device) {
  return ocl::Recording::IsOffered(device.info()) &&
         Works(device, "recorded queues", /*records=*/true);
}

}  // namespace onnxcl::executor
