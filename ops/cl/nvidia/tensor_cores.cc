#include "ops/cl/nvidia/tensor_cores.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "ops/cl/nvidia/ptx.h"

namespace onnxcl::ops {
namespace {

const char* PtxType(DType dtype) {
  if (IsFloat(dtype)) return dtype == DType::kFloat16 ? "f16" : "tf32";
  return IsSignedInteger(dtype) ? "s8" : "u8";
}

// NVIDIA's compiler targets sm_90, which lacks wgmma, but its "binary" is PTX text. This uncovers
// the instructions that the source hid in comments, and retargets the text to sm_90a.
std::string UncoverWgmma(std::string ptx) {
  absl::StrReplaceAll({{"//wgmma:", ""}, {".target sm_90", ".target sm_90a"}}, &ptx);
  return ptx;
}

}  // namespace

bool HasTensorCores(const EmitContext& context) {
  return context.policy().tensor_cores &&
         (UsesPtx(context) || !context.options.model.target.empty());
}

bool AllowsMma(const EmitContext& context) {
  return !UsesPtx(context) || context.Works("nvidia_mma");
}

bool AllowsWgmma(const EmitContext& context) {
  return !UsesPtx(context) ||
         (context.policy().warp_group_tensor_cores && context.Works("nvidia_wgmma"));
}

bool AllowsCopyEngine(const EmitContext& context) {
  return AllowsWgmma(context) && (!UsesPtx(context) || context.Works("nvidia_tma"));
}

int CopyEngineCode(DType dtype) {
  constexpr int kTf32 = 11;
  return dtype == DType::kFloat32 ? kTf32 : Bits(dtype) / 16;
}

int CopyingWarps(const EmitContext& context) { return UsesPtx(context) ? 1 : 0; }

void DefineTensorCoreTypes(Kernel& kernel, DType a, DType b, bool b_is_turned) {
  const auto quoted = [](const auto&... parts) { return absl::StrCat("\"", parts..., "\""); };
  const bool is_float = IsFloat(a);
  const char* sum = is_float ? "f32" : "s32";
  const int depth = 256 / Bits(a);
  kernel.Define("SUM_REGISTER", is_float ? "\"+f\"" : "\"+r\"");
  kernel.Define("MMA_SHAPE", quoted("m16n8k", depth));
  kernel.Define("MMA_TYPES", quoted(sum, ".", PtxType(a), ".", PtxType(b), ".", sum));
  kernel.Define("WGMMA_TYPES", quoted("k", depth, ".", sum, ".", PtxType(a), ".", PtxType(b)));
  // Accumulate; do not negate floats; which halves to transpose.
  const char* transposes = b_is_turned ? ", 0, 1" : a == DType::kFloat16 ? ", 0, 0" : "";
  kernel.Define("WGMMA_OPTIONS", quoted(", 1", is_float ? ", 1, 1" : "", transposes));
}

int EnableWgmma(const EmitContext& context, Kernel& kernel, int otherwise) {
  // The swizzle repeats every eight rows of 128 bytes.
  constexpr int kSwizzleBytes = 1024;
  if (!UsesPtx(context)) return otherwise;
  kernel.set_binary_editor(UncoverWgmma);
  return kSwizzleBytes;
}

}  // namespace onnxcl::ops
