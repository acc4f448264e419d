#include "ops/cl/nvidia/ptx.h"

#include <algorithm>

namespace onnxcl::ops {
namespace {

bool UsesPtx(const PlanOptions& options, const Target& target) {
  return target.policy.driver.builds_ptx && (!options.probe || options.probe("nvidia_ptx"));
}

}  // namespace

bool UsesPtx(const EmitContext& context) { return UsesPtx(context.options, context.target); }

void EnablePtx(const PlanOptions& options, const Target& target, CodeEnvironment& code) {
  if (const char* folder = target.policy.driver.intrinsics_folder) {
    code.intrinsics_folders.emplace_back(folder);
  }
  if (!UsesPtx(options, target)) return;
  code.intrinsics_folders.emplace_back("nvidia");
  code.register_limit_option = "-cl-nv-maxrregcount=";
}

bool HasDeviceWideFences(const EmitContext& context) { return UsesPtx(context); }

bool HasWarpShuffles(const EmitContext& context) { return UsesPtx(context); }

bool FitsUnreportedLocalMemory(const EmitContext& context, int64_t bytes) {
  if (bytes > context.policy().unreported_local_memory_bytes) return false;
  return UsesPtx(context) ? context.Works("nvidia_large_local_memory")
                          : bytes <= context.options.device.local_memory_bytes;
}

void LimitRegisters(const EmitContext& context, Kernel& kernel, int threads, int resident) {
  constexpr int kMultiprocessorRegisters = 65536;
  constexpr int kAllocatedTogether = 8;
  constexpr int kMostForThread = 255;
  if (!UsesPtx(context)) return;
  const int share = kMultiprocessorRegisters / (threads * resident);
  kernel.set_register_limit(std::min(share - share % kAllocatedTogether, kMostForThread));
}

}  // namespace onnxcl::ops
