// The Mali tables are Arm Compute Library's. No table for a mobile GPU was measured here.

#include "ops/cl/gemm/default_blocks.h"

#include <algorithm>

namespace onnxcl::ops {
namespace {

using enum DType;

constexpr int64_t kLarge = 1024;
constexpr int64_t kAny = int64_t{1} << 40;

// The first row whose conditions all hold applies.
struct ConvRow {
  DType dtype;
  int64_t most_columns;
  int64_t least_pixels;
  int64_t most_channels;
  int channel_multiple;
  Blocks blocks;
};

// Tuned by Arm on Mali-G77. An n0 of 4 shrinks to the number of columns, as every n0 does.
constexpr ConvRow kValhallConv[] = {
    {kFloat32, 4, 0, kAny, 1, {1, 2, 16}},        //
    {kFloat32, kAny, 16000, kAny, 1, {5, 4, 4}},  //
    {kFloat32, kAny, 0, kAny, 1, {4, 4, 4}},      //
    {kFloat16, 4, 0, kAny, 16, {1, 4, 16}},       //
    {kFloat16, 4, 0, kAny, 8, {1, 4, 8}},         //
    {kFloat16, 4, 0, kAny, 1, {1, 4, 4}},         //
    {kFloat16, kAny, 16000, 3, 1, {8, 4, 4}},     //
    {kFloat16, kAny, 0, kAny, 1, {5, 4, 8}},
};

struct MatMulRow {
  Blocks single_image;
  Blocks single;
  Blocks half_image;
  Blocks half;
  Blocks quantized;
};

// Tuned by Arm on Mali-G710. By whether a, then b, is stored transposed.
constexpr MatMulRow kG710MatMul[2][2] = {
    {{{4, 4, 16}, {4, 4, 8}, {4, 4, 16}, {6, 4, 8}, {6, 4, 4}},
     {{4, 4, 4}, {5, 4, 4}, {6, 4, 8}, {6, 2, 16}, {4, 4, 16}}},
    {{{4, 4, 16}, {4, 4, 4}, {4, 4, 4}, {4, 4, 4}, {4, 4, 8}},
     {{4, 4, 4}, {4, 4, 4}, {4, 4, 16}, {4, 4, 8}, {4, 2, 16}}},
};

// Tuned by Arm on Mali-G715, for the native and the matrix-unit variants alike.
constexpr Blocks kG715Float = {1, 4, 1};
constexpr Blocks kG715Quantized = {4, 16, 4};

constexpr Blocks kAdreno = {4, 8, 4};
constexpr Blocks kGeneral = {4, 4, 4};

bool IsMali(Architecture architecture) {
  using enum Architecture;
  return architecture == kMidgard || architecture == kBifrost || architecture == kValhall ||
         architecture == kMali5thGeneration;
}

bool LeftIsTransposed(const Gemm& gemm) {
  return !gemm.window && !Same(gemm.a.strides.back(), 1) && !Same(gemm.channels(), 1);
}

Blocks Fitted(Blocks blocks, const Gemm& gemm) {
  const int m0 = gemm.window || LeftIsTransposed(gemm)
                     ? Fit(blocks.m0, gemm.rows())
                     : static_cast<int>(std::min<int64_t>(blocks.m0, SizeOr(gemm.rows(), kLarge)));
  return {std::max(m0, 1), Fit(blocks.n0, gemm.columns()), Fit(blocks.k0, gemm.channels())};
}

// Weights go in an image where that is a view of their buffer.
NativeDefaults PreferringImage(const EmitContext& context, const Gemm& gemm, Blocks for_image,
                               Blocks for_buffer) {
  const Blocks blocks = Fitted(for_image, gemm);
  if (context.target.limits.image_pitch_alignment > 0 && gemm.channels().IsMultipleOf(4) &&
      AllowsImage(context, gemm, blocks.k0)) {
    return {blocks, true};
  }
  return {Fitted(for_buffer, gemm)};
}

// The output pixels of one image. The float32 rows divide them by the strides once more.
int64_t TablePixels(const Gemm& gemm) {
  int64_t pixels = 1;
  for (size_t i = 0; i < gemm.window->size.size(); ++i) {
    const int64_t extent = SizeOr(gemm.output.shape[gemm.row_axes[1 + i]], 1);
    pixels *= gemm.a.dtype == kFloat32 ? extent / gemm.window->strides[i] : extent;
  }
  return pixels;
}

NativeDefaults ValhallConv(const EmitContext& context, const Gemm& gemm) {
  for (const ConvRow& row : kValhallConv) {
    if (row.dtype == gemm.a.dtype && SizeOr(gemm.columns(), kLarge) <= row.most_columns &&
        TablePixels(gemm) >= row.least_pixels &&
        SizeOr(gemm.channels(), kLarge) <= row.most_channels &&
        gemm.channels().IsMultipleOf(row.channel_multiple)) {
      return PreferringImage(context, gemm, row.blocks, row.blocks);
    }
  }
  return {Fitted(kG710MatMul[0][1].quantized, gemm)};
}

Blocks MaliConv3d(const Gemm& gemm) {
  const int wide = gemm.a.dtype == kFloat32 ? 2 : 4;
  return Fitted({SizeOr(gemm.columns(), kLarge) <= 16 ? 1 : wide, 4, 8}, gemm);
}

NativeDefaults MaliMatMul(const EmitContext& context, const Gemm& gemm) {
  if (context.target.limits.HasExtension("cl_arm_matrix_multiply")) {
    return {Fitted(IsQuantized(gemm) ? kG715Quantized : kG715Float, gemm)};
  }
  const MatMulRow& row =
      kG710MatMul[LeftIsTransposed(gemm) ? 1 : 0][RightRunsAlongChannels(gemm) ? 1 : 0];
  if (IsQuantized(gemm)) return {Fitted(row.quantized, gemm)};
  return gemm.a.dtype == kFloat16 ? PreferringImage(context, gemm, row.half_image, row.half)
                                  : PreferringImage(context, gemm, row.single_image, row.single);
}

// About twelve vector registers of sums, with each element of `a` broadcast from memory.
Blocks Cpu(const EmitContext& context, const Gemm& gemm) {
  const int64_t rows = SizeOr(gemm.rows(), kLarge);
  const int64_t columns = SizeOr(gemm.columns(), kLarge);
  Blocks blocks = {6, 16, 1};
  if (columns <= 8) {
    blocks = {8, columns == 1 ? 1 : columns <= 4 ? 4 : 8, 1};
  } else if (columns == 24) {
    blocks = {4, 24, 1};
  } else if (context.target.limits.native_float_width >= 16 && columns % 32 == 0) {
    blocks.n0 = 32;
  }
  // As few blocks as before, but evenly filled.
  const Dim row_blocks = CeilDiv(std::max<int64_t>(rows, 1), blocks.m0);
  blocks.m0 = static_cast<int>(CeilDiv(std::max<int64_t>(rows, 1), row_blocks).hint());
  // Halves are widened a vector at a time.
  if (gemm.a.dtype == kFloat16) blocks.k0 = 4;
  return blocks;
}

}  // namespace

int64_t SizeOr(Dim extent, int64_t if_varying) {
  return extent.is_constant() ? extent.hint() : if_varying;
}

int Fit(int side, Dim extent) {
  const int64_t size = SizeOr(extent, kLarge);
  if (size == 3 && side >= 3) return 3;
  while (side > size && side > 1) side /= 2;
  return side;
}

NativeDefaults DefaultsForNative(const EmitContext& context, const Gemm& gemm) {
  const Architecture architecture = context.target.architecture;
  if (!IsSingleOrHalf(gemm) && !IsQuantized(gemm)) return {Fitted(kGeneral, gemm)};
  if (architecture == Architecture::kCpu) return {Cpu(context, gemm)};
  if (architecture == Architecture::kAdreno) {
    return PreferringImage(context, gemm, kAdreno, kGeneral);
  }
  if (!IsMali(architecture)) return {Fitted(kGeneral, gemm)};
  if (!gemm.window) return MaliMatMul(context, gemm);
  if (gemm.window->size.size() >= 3) return {MaliConv3d(gemm)};
  return ValhallConv(context, gemm);
}

Blocks DefaultsForArmMatrix(const Gemm& gemm) {
  const Blocks table = IsQuantized(gemm) ? kG715Quantized : kG715Float;
  const Blocks fitted = Fitted(table, gemm);
  return {fitted.m0, fitted.n0, table.k0};
}

bool PrefersIndirect(const Gemm& gemm) {
  return gemm.window && (gemm.window->size.size() <= 2 || !AllowsDirectRows(gemm));
}

bool PrefersArmMatrix(const EmitContext& context, const Gemm& gemm) {
  return (IsSingleOrHalf(gemm) || IsQuantized(gemm)) &&
         gemm.channels().IsMultipleOf(IsQuantized(gemm) ? 16 : 4) &&
         TargetHas(context, "arm_matrix_multiply");
}

// These GPUs have small caches, so a pass over `a` pays once enough columns read the result.
bool PrefersReshaped(const EmitContext& context, const Gemm& gemm) {
  const Architecture architecture = context.target.architecture;
  return (architecture == Architecture::kMidgard || architecture == Architecture::kBifrost) &&
         !gemm.window && gemm.b.is_constant && IsSingleOrHalf(gemm) &&
         SizeOr(gemm.rows(), kLarge) >= 16 && SizeOr(gemm.columns(), kLarge) >= 32 &&
         SizeOr(gemm.channels(), kLarge) >= 32;
}

bool PrefersMatvec(const EmitContext& context, const Gemm& gemm) {
  if (gemm.window || !IsSingleOrHalf(gemm) || SizeOr(gemm.rows(), kLarge) > 4) {
    return false;
  }
  // A CPU streams constant weights as well from the panels that other row counts use.
  if (context.target.is_cpu()) return !gemm.b.is_constant && RightRunsAlongChannels(gemm);
  return SizeOr(gemm.channels(), kLarge) >= 64;
}

}  // namespace onnxcl::ops
