#pragma once

#include "ops/cl/product.h"

namespace onnxcl::ops {

// One way to compute a MatrixProduct. Its choices carry its name.
struct ProductVariant {
  const char* name;
  // The choice for this problem, with any parameters in `given` as they are there. Empty if the
  // variant cannot do the problem that way on the target.
  std::optional<Choice> (*complete)(const Context&, const MatrixProduct&, const Choice& given);
  // What the tuner should try, possibly in part; illegal ones are dropped.
  std::vector<Choice> (*candidates)(const Context&, const MatrixProduct&);
  void (*emit)(const Context&, const MatrixProduct&, const Choice&);
};

extern const ProductVariant kNativeFloatProduct;
extern const ProductVariant kNativeQuantizedProduct;
extern const ProductVariant kIndirectFloatProduct;
extern const ProductVariant kIndirectQuantizedProduct;
extern const ProductVariant kDirectFloatProduct;
extern const ProductVariant kDirectQuantizedProduct;
extern const ProductVariant kArmFloatProduct;
extern const ProductVariant kArmQuantizedProduct;
extern const ProductVariant kReshapedProduct;
extern const ProductVariant kMatvecProduct;
extern const ProductVariant kTiledFmaProduct;
extern const ProductVariant kTiledMmaProduct;
extern const ProductVariant kTiledWgmmaProduct;
extern const ProductVariant kWinogradProduct;

// The native MatMul or convolution with the target's defaults, which can do every problem.
Choice NativeChoice(const Context& context, const MatrixProduct& product);
// The tiled variant and tile expected to be quickest, if any can do the problem.
std::optional<Choice> BestTiledChoice(const Context& context, const MatrixProduct& product);
// Whether the multiplications that Winograd saves should outweigh its transforms.
bool PrefersWinograd(const Context& context, const MatrixProduct& product);

// Makes the taps along the last axis part of the channels, where few channels would waste work.
void FoldTapsIntoChannels(const Context& context, MatrixProduct& product);

// `defaults` with the parameters of `given`; empty if one of those is not among them.
std::optional<Choice> Overridden(Choice defaults, const Choice& given);
// Whether product_rows.cl can find this window's rows without a table.
bool AllowsDirectRows(const MatrixProduct& product);
// A kernel with what every product template needs: `a` and the means to find its rows (see
// product_rows.cl), A_STORED, rows, columns, TAPS, SUM and SUM_V, and
// STORE_PRODUCT(batch, row, column, sums) for `width` columns. `a` is the operand as the kernel
// will read it, packed or not. A `general` kernel has no TAPS, and takes as arguments what
// would give most layers a program of their own.
Kernel ProductKernel(const Context& context, const char* name, const MatrixProduct& product,
                     const Operand& a, bool indirect, int width, bool general = false);
// Adds `b`, B_STORED and b_batch(batch).
void AddRightOperand(Kernel& kernel, const Operand& b, int batch_rank);

}  // namespace onnxcl::ops
