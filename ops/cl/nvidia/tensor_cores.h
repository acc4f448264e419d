#pragma once

#include <string>

#include "ops/cl/emit_context.h"

namespace onnxcl::ops {

// Whether kernels should use tensor cores by default. Their software form is for tests, which plan
// for a GPU that is not there.
bool HasTensorCores(const EmitContext& context);

// Defines the spellings of the instructions in nvidia/mma.cl and nvidia/tile_step_wgmma.cl for
// these operands. float32 operands are multiplied as tf32.
void DefineTensorCoreTypes(Kernel& kernel, DType a, DType b);

// NVIDIA's compiler targets sm_90, which lacks wgmma, but its "binary" is PTX text. This uncovers
// the instructions that the source hid in comments, and retargets the text to sm_90a.
std::string EnableWgmma(std::string ptx);

}  // namespace onnxcl::ops
