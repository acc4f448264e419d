#pragma once

#include "ops/cl/emit_context.h"

// What NVIDIA's compiler offers beyond OpenCL C. Each function may be called for any device.
namespace onnxcl::ops {

// Whether the device builds inline PTX, and that passed its probe. If not, software forms run.
bool UsesPtx(const PlanOptions& options, const Target& target);
bool UsesPtx(const EmitContext& context);
// Sets up the plan's kernels for it, if so.
void EnablePtx(const PlanOptions& options, const Target& target, CodeEnvironment& code);
// Whether the work-groups of one launch can pass data by PTX's fences and uncached accesses.
bool HasDeviceWideFences(const PlanOptions& options, const Target& target);
// Whether intrinsics/shuffle.cl works without any extension.
bool HasWarpShuffles(const EmitContext& context);
// Whether a kernel may declare that much, which is more than the target reports.
bool FitsUnreportedLocalMemory(const EmitContext& context, int64_t bytes);
// Caps the kernel's registers, where the compiler allows that, so that `resident` groups of
// `threads` fit a multiprocessor.
void LimitRegisters(const EmitContext& context, Kernel& kernel, int threads, int resident);

}  // namespace onnxcl::ops
