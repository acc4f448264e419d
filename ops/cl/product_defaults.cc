// The Mali tables are Arm Compute Library's. No table for a mobile GPU was measured here.

#include "ops/cl/product_defaults.h"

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

bool LeftIsTransposed(const MatrixProduct& product) {
  return !product.window && !Same(product.a.strides.back(), 1) && !Same(product.channels(), 1);
}

Blocks Fitted(Blocks blocks, const MatrixProduct& product) {
  const int m0 =
      product.window || LeftIsTransposed(product)
          ? Fit(blocks.m0, product.rows())
          : static_cast<int>(std::min<int64_t>(blocks.m0, SizeOr(product.rows(), kLarge)));
  return {std::max(m0, 1), Fit(blocks.n0, product.columns()), Fit(blocks.k0, product.channels())};
}

// Weights go in an image where that is a view of their buffer.
NativeDefaults PreferringImage(const Context& context, const MatrixProduct& product,
                               Blocks for_image, Blocks for_buffer) {
  const Blocks blocks = Fitted(for_image, product);
  if (context.target.limits.image_pitch_alignment > 0 && product.channels().IsMultipleOf(4) &&
      AllowsImage(context, product, blocks.k0)) {
    return {blocks, true};
  }
  return {Fitted(for_buffer, product)};
}

// The output pixels of one image. The float32 rows divide them by the strides once more.
int64_t TablePixels(const MatrixProduct& product) {
  int64_t pixels = 1;
  for (size_t i = 0; i < product.window->size.size(); ++i) {
    const int64_t extent = SizeOr(product.output.shape[product.row_axes[1 + i]], 1);
    pixels *= product.a.dtype == kFloat32 ? extent / product.window->strides[i] : extent;
  }
  return pixels;
}

NativeDefaults ValhallConv(const Context& context, const MatrixProduct& product) {
  for (const ConvRow& row : kValhallConv) {
    if (row.dtype == product.a.dtype && SizeOr(product.columns(), kLarge) <= row.most_columns &&
        TablePixels(product) >= row.least_pixels &&
        SizeOr(product.channels(), kLarge) <= row.most_channels &&
        product.channels().IsMultipleOf(row.channel_multiple)) {
      return PreferringImage(context, product, row.blocks, row.blocks);
    }
  }
  return {Fitted(kG710MatMul[0][1].quantized, product)};
}

Blocks MaliConv3d(const MatrixProduct& product) {
  const int wide = product.a.dtype == kFloat32 ? 2 : 4;
  return Fitted({SizeOr(product.columns(), kLarge) <= 16 ? 1 : wide, 4, 8}, product);
}

NativeDefaults MaliMatMul(const Context& context, const MatrixProduct& product) {
  if (context.target.limits.HasExtension("cl_arm_matrix_multiply")) {
    return {Fitted(IsQuantized(product) ? kG715Quantized : kG715Float, product)};
  }
  const MatMulRow& row =
      kG710MatMul[LeftIsTransposed(product) ? 1 : 0][RightRunsAlongChannels(product) ? 1 : 0];
  if (IsQuantized(product)) return {Fitted(row.quantized, product)};
  return product.a.dtype == kFloat16
             ? PreferringImage(context, product, row.half_image, row.half)
             : PreferringImage(context, product, row.single_image, row.single);
}

// About twelve vector registers of sums, with each element of `a` broadcast from memory.
Blocks Cpu(const Context& context, const MatrixProduct& product) {
  const int64_t rows = SizeOr(product.rows(), kLarge);
  const int64_t columns = SizeOr(product.columns(), kLarge);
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
  if (product.a.dtype == kFloat16) blocks.k0 = 4;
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

NativeDefaults DefaultsForNative(const Context& context, const MatrixProduct& product) {
  const Architecture architecture = context.target.architecture;
  if (!IsSingleOrHalf(product) && !IsQuantized(product)) return {Fitted(kGeneral, product)};
  if (architecture == Architecture::kCpu) return {Cpu(context, product)};
  if (architecture == Architecture::kAdreno) {
    return PreferringImage(context, product, kAdreno, kGeneral);
  }
  if (!IsMali(architecture)) return {Fitted(kGeneral, product)};
  if (!product.window) return MaliMatMul(context, product);
  if (product.window->size.size() >= 3) return {MaliConv3d(product)};
  return ValhallConv(context, product);
}

Blocks DefaultsForArmMatrix(const MatrixProduct& product) {
  const Blocks table = IsQuantized(product) ? kG715Quantized : kG715Float;
  const Blocks fitted = Fitted(table, product);
  return {fitted.m0, fitted.n0, table.k0};
}

bool PrefersIndirect(const MatrixProduct& product) {
  return product.window && (product.window->size.size() <= 2 || !AllowsDirectRows(product));
}

bool PrefersArmMatrix(const Context& context, const MatrixProduct& product) {
  return (IsSingleOrHalf(product) || IsQuantized(product)) &&
         product.channels().IsMultipleOf(IsQuantized(product) ? 16 : 4) &&
         TargetHas(context, "arm_matrix_multiply");
}

// These GPUs have small caches, so a pass over `a` pays once enough columns read the result.
bool PrefersReshaped(const Context& context, const MatrixProduct& product) {
  const Architecture architecture = context.target.architecture;
  return (architecture == Architecture::kMidgard || architecture == Architecture::kBifrost) &&
         !product.window && product.b.is_constant && IsSingleOrHalf(product) &&
         SizeOr(product.rows(), kLarge) >= 16 && SizeOr(product.columns(), kLarge) >= 32 &&
         SizeOr(product.channels(), kLarge) >= 32;
}

bool PrefersMatvec(const Context& context, const MatrixProduct& product) {
  if (product.window || !IsSingleOrHalf(product) || SizeOr(product.rows(), kLarge) > 4) {
    return false;
  }
  // A CPU streams constant weights as well from the panels that other row counts use.
  if (context.target.is_cpu()) return !product.b.is_constant && RightRunsAlongChannels(product);
  return SizeOr(product.channels(), kLarge) >= 64;
}

}  // namespace onnxcl::ops
