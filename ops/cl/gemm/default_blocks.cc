#include "ops/cl/gemm/default_blocks.h"

#include <algorithm>

namespace onnxcl::ops {
namespace {

// `side` halved until it is at most `extent`; 3 for an extent of 3.
int Fit(int side, Dim extent) {
  const int64_t size = SizeOrLarge(extent);
  if (size == 3 && side >= 3) return 3;
  while (side > size && side > 1) side /= 2;
  return side;
}

Blocks Fitted(Blocks blocks, const Gemm& gemm) {
  const int m0 = gemm.window || LeftIsTransposed(gemm)
                     ? Fit(blocks.m0, gemm.rows())
                     : static_cast<int>(std::min<int64_t>(blocks.m0, SizeOrLarge(gemm.rows())));
  // A shorter step costs less than a tail, which is read element by element.
  int k0 = Fit(blocks.k0, gemm.channels());
  while (k0 > 4 && gemm.channels().IsMultipleOf(4) && !gemm.channels().IsMultipleOf(k0)) k0 /= 2;
  return {std::max(m0, 1), Fit(blocks.n0, gemm.columns()), k0};
}

BlockProblem ProblemOf(const Gemm& gemm) {
  BlockProblem problem{.dtype = gemm.a.dtype,
                       .multiplies_halves = gemm.numerics.is_half(),
                       .settles_halves = SettlesHalves(gemm.numerics),
                       .rows = SizeOrLarge(gemm.rows()),
                       .columns = SizeOrLarge(gemm.columns()),
                       .channels = gemm.channels(),
                       .left_is_transposed = LeftIsTransposed(gemm),
                       .right_is_transposed = RightRunsAlongChannels(gemm)};
  if (!gemm.window) return problem;
  problem.strides = gemm.window->strides;
  for (size_t i = 0; i < problem.strides.size(); ++i) {
    problem.extents.push_back(SizeOr(gemm.output.shape[gemm.row_axes[1 + i]], 1));
  }
  return problem;
}

// Without a view of the buffer, an image would be a second copy of the weights.
bool PrefersImage(const EmitContext& context, const Gemm& gemm, int n0) {
  return context.target.limits.image_pitch_alignment > 0 && AllowsImage(context, gemm, n0);
}

// Arm's library has two sets of rules for the matrix unit. Its convolutions and dense layers use it
// only above this many rows, but its MatMul always does.
constexpr int64_t kFewMatrixUnitRows = 64;

bool IsConvolution(const EmitContext& context) {
  return context.node != nullptr && context.node->Is<ir::ConvOp>();
}

}  // namespace

NativeDefaults DefaultsForNative(const EmitContext& context, const Gemm& gemm) {
  const ocl::DeviceInfo& limits = context.target.limits;
  const BlockRule rule = IsSingleOrHalf(gemm) || IsQuantized(gemm)
                             ? context.policy().gemm.blocks(ProblemOf(gemm), limits)
                             : BlockRule();
  const auto fitted = [&](Blocks blocks) { return rule.shrinks ? Fitted(blocks, gemm) : blocks; };
  if (rule.in_image && PrefersImage(context, gemm, fitted(*rule.in_image).n0)) {
    return {fitted(*rule.in_image), true};
  }
  return {fitted(rule.in_buffer)};
}

// Tuned by Arm on Mali-G715. The instructions fix k0.
NativeDefaults DefaultsForArmMatrix(const EmitContext& context, const Gemm& gemm) {
  const bool is_layer = (IsConvolution(context) || gemm.b.is_constant) &&
                        SizeOrLarge(gemm.rows()) > kFewMatrixUnitRows;
  const int k0 = IsQuantized(gemm) ? 4 : 1;
  const Blocks matmul = IsQuantized(gemm) ? Blocks{4, 16, k0} : Blocks{1, 4, k0};
  const Blocks fitted = Fitted(is_layer ? Blocks{4, 4, k0} : matmul, gemm);
  return {{fitted.m0, fitted.n0, k0},
          is_layer && !IsQuantized(gemm) && PrefersImage(context, gemm, fitted.n0)};
}

bool PrefersIndirect(const Gemm& gemm) {
  return gemm.window && (gemm.window->size.size() <= 2 || !AllowsDirectRows(gemm));
}

bool PrefersArmMatrix(const EmitContext& context, const Gemm& gemm) {
  return (IsSingleOrHalf(gemm) || IsQuantized(gemm)) &&
         gemm.channels().IsMultipleOf(IsQuantized(gemm) ? 16 : 4) &&
         (!IsConvolution(context) || SizeOrLarge(gemm.rows()) > kFewMatrixUnitRows) &&
         TargetHas(context, "arm_matrix_multiply");
}

bool PrefersReshaped(const EmitContext& context, const Gemm& gemm) {
  // The pass over `a` pays once there are several blocks each way to read its result.
  constexpr int64_t kFewestRows = 16;
  constexpr int64_t kFewestColumns = 32;
  constexpr int64_t kFewestChannels = 32;
  return context.policy().gemm.reshaped == Use::kByDefault && !gemm.window && gemm.b.is_constant &&
         IsSingleOrHalf(gemm) && SizeOrLarge(gemm.rows()) >= kFewestRows &&
         SizeOrLarge(gemm.columns()) >= kFewestColumns &&
         SizeOrLarge(gemm.channels()) >= kFewestChannels;
}

bool PrefersMatvec(const EmitContext& context, const Gemm& gemm) {
  // One block of rows, so that `b` is read once.
  constexpr int64_t kMostRows = 4;
  // Shorter sums are not worth sharing between work-items.
  constexpr int64_t kFewestChannels = 64;
  if (gemm.window || !IsSingleOrHalf(gemm) || SizeOrLarge(gemm.rows()) > kMostRows) return false;
  // A lone work-item streams constant weights as well from the panels that other row counts use.
  if (!context.policy().items_cooperate) return !gemm.b.is_constant && RightRunsAlongChannels(gemm);
  // A tile would be nearly empty, and its rows may need packing first.
  return context.policy().gemm.tiled == Use::kByDefault ||
         SizeOrLarge(gemm.channels()) >= kFewestChannels;
}

}  // namespace onnxcl::ops
