#include "ops/cl/gemm/dot.h"

#include "ops/cl/gemm/register_blocks.h"

namespace onnxcl::ops {
namespace {

constexpr const char* kDotFeatures[] = {"", "dot_khr", "dot_arm", "dot_qcom", "dot_dp4a"};

}  // namespace

bool AllowsDot(const EmitContext& context, const Gemm& gemm, int dot) {
  if (dot == kPlain) return true;
  if (dot < 0 || dot > kDp4a || !IsQuantized(gemm)) return false;
  // Qualcomm's instructions saturate, so no sum may come near 2^31.
  if (dot == kQualcomm && gemm.channels() * gemm.taps() > 32768) return false;
  return SupportOf(context, kDotFeatures[dot]) != Support::kBroken;
}

std::vector<int> TargetDots(const EmitContext& context, const Gemm& gemm) {
  std::vector<int> dots;
  for (const int dot : {kDp4a, kKhronos, kArm, kQualcomm}) {
    if (IsQuantized(gemm) && TargetHas(context, kDotFeatures[dot])) dots.push_back(dot);
  }
  return dots;
}

// Those that take mixed signs come first.
int PreferredDot(const EmitContext& context, const Gemm& gemm) {
  if (!IsQuantized(gemm)) return kPlain;
  for (const int dot : {kDp4a, kKhronos, kArm, kQualcomm}) {
    if (TargetHas(context, kDotFeatures[dot]) && AllowsDot(context, gemm, dot)) return dot;
  }
  return kPlain;
}

bool FlipsRight(int dot, DType a, DType b, bool mixes_signs) {
  const bool wants_one_sign = dot == kArm || (dot == kKhronos && !mixes_signs);
  return (wants_one_sign && IsSignedInteger(a) != IsSignedInteger(b)) ||
         (dot == kQualcomm && IsSignedInteger(b));
}

void DefineDot(const EmitContext& context, Kernel& kernel, DType a, DType b, int dot,
               bool mixes_signs) {
  kernel.Define("DOT", dot);
  kernel.Define("A_SIGNED", IsSignedInteger(a) ? 1 : 0);
  kernel.Define("B_SIGNED", IsSignedInteger(b) ? 1 : 0);
  kernel.Define("FLIPS_B", FlipsRight(dot, a, b, mixes_signs) ? 1 : 0);
  const bool in_hardware =
      dot != kPlain && SupportOf(context, kDotFeatures[dot]) == Support::kHardware;
  kernel.Define("IN_HARDWARE", in_hardware ? 1 : 0);
  // Compilers declare these built-ins only from that version on.
  if (in_hardware && dot == kKhronos) kernel.Define("USES_OPENCL_C_2", 1);
}

}  // namespace onnxcl::ops
