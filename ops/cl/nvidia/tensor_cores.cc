#include "ops/cl/nvidia/tensor_cores.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace onnxcl::ops {
namespace {

const char* PtxType(DType dtype) {
  if (IsFloat(dtype)) return dtype == DType::kFloat16 ? "f16" : "tf32";
  return IsSignedInteger(dtype) ? "s8" : "u8";
}

}  // namespace

bool HasTensorCores(const EmitContext& context) {
  return context.target.limits.nvidia_capability >= 80 &&
         (context.code.ptx || !context.options.model.target.empty());
}

void DefineTensorCoreTypes(Kernel& kernel, DType a, DType b) {
  const auto quoted = [](const auto&... parts) { return absl::StrCat("\"", parts..., "\""); };
  const bool is_float = IsFloat(a);
  const char* sum = is_float ? "f32" : "s32";
  const int depth = 256 / Bits(a);
  kernel.Define("SUM_REGISTER", is_float ? "\"+f\"" : "\"+r\"");
  kernel.Define("MMA_SHAPE", quoted("m16n8k", depth));
  kernel.Define("MMA_TYPES", quoted(sum, ".", PtxType(a), ".", PtxType(b), ".", sum));
  kernel.Define("WGMMA_TYPES", quoted("k", depth, ".", sum, ".", PtxType(a), ".", PtxType(b)));
  // Accumulate; do not negate floats, nor transpose halves.
  kernel.Define("WGMMA_OPTIONS",
                quoted(", 1", is_float ? ", 1, 1" : "", a == DType::kFloat16 ? ", 0, 0" : ""));
}

std::string EnableWgmma(std::string ptx) {
  absl::StrReplaceAll({{"//wgmma:", ""}, {".target sm_90", ".target sm_90a"}}, &ptx);
  return ptx;
}

}  // namespace onnxcl::ops
