#include "ops/cl/nvidia/ptx.h"

#include <algorithm>

namespace onnxcl::ops {
namespace {

bool AllowsPtx(const PlanOptions& options) { return !options.probe || options.probe("nvidia_ptx"); }

}  // namespace

bool UsesPtx(const PlanOptions& options, const Target& target) {
  return target.policy.driver.builds_ptx && AllowsPtx(options);
}

bool UsesPtx(const EmitContext& context) { return UsesPtx(context.options, context.target); }

void EnablePtx(const PlanOptions& options, const Target& target, CodeEnvironment& code) {
  if (const char* folder = target.policy.driver.intrinsics_folder) {
    code.intrinsics_folders.emplace_back(folder);
  }
  // OpenCL C does not promise that anchors work, so they go with PTX if a kernel fails its check.
  code.has_anchors = target.policy.packs_numbers && AllowsPtx(options);
  if (!UsesPtx(options, target)) return;
  code.intrinsics_folders.emplace_back("nvidia");
  code.register_limit_option = "-cl-nv-maxrregcount=";
}

bool HasDeviceWideFences(const PlanOptions& options, const Target& target) {
  return UsesPtx(options, target);
}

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
