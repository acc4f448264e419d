#pragma once

#include "ops/cl/emit_context.h"

namespace onnxcl::ops {

// Whether kernels should use tensor cores by default. Their software form is for tests, which plan
// for a GPU that is not there.
bool HasTensorCores(const EmitContext& context);

// Whether the instructions passed their probes, or would run in software form.
bool AllowsMma(const EmitContext& context);
bool AllowsWgmma(const EmitContext& context);
bool AllowsCopyEngine(const EmitContext& context);
// See nvidia/copy_engine.cl.
int CopyEngineCode(DType dtype);
int CopyingWarps(const EmitContext& context);

// Defines the spellings of the instructions in nvidia/mma.cl and nvidia/tile_step_wgmma.cl for
// these operands. float32 operands are multiplied as tf32.
void DefineTensorCoreTypes(Kernel& kernel, DType a, DType b, bool b_is_turned = false);

// Makes a kernel's wgmma instructions real where the device has them. Gives the alignment, in
// bytes, that its tiles then need, or else `otherwise`.
int EnableWgmma(const EmitContext& context, Kernel& kernel, int otherwise);

}  // namespace onnxcl::ops
