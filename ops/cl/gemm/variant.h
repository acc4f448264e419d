#pragma once

#include "ops/cl/gemm/gemm.h"

namespace onnxcl::ops {

// One way to compute a Gemm. Its choices carry its name.
struct GemmVariant {
  const char* name;
  // The choice for this problem, with any parameters in `given` as they are there. Empty if the
  // variant cannot do the problem that way on the target.
  std::optional<Choice> (*complete)(const EmitContext&, const Gemm&, const Choice& given);
  // What the tuner should try, possibly in part; illegal ones are dropped.
  std::vector<Choice> (*candidates)(const EmitContext&, const Gemm&);
  void (*emit)(const EmitContext&, const Gemm&, const Choice&);
};

extern const GemmVariant kNativeFloatGemm;
extern const GemmVariant kNativeQuantizedGemm;
extern const GemmVariant kIndirectFloatGemm;
extern const GemmVariant kIndirectQuantizedGemm;
extern const GemmVariant kDirectFloatGemm;
extern const GemmVariant kDirectQuantizedGemm;
extern const GemmVariant kArmFloatGemm;
extern const GemmVariant kArmQuantizedGemm;
extern const GemmVariant kReshapedGemm;
extern const GemmVariant kMatvecGemm;
extern const GemmVariant kTiledFmaGemm;
extern const GemmVariant kTiledMmaGemm;
extern const GemmVariant kTiledWgmmaGemm;
extern const GemmVariant kWinogradGemm;

// The native MatMul or convolution with the target's defaults, which can do every problem.
Choice NativeChoice(const EmitContext& context, const Gemm& gemm);
// The tiled variant and tile expected to be quickest, if any can do the problem.
std::optional<Choice> BestTiledChoice(const EmitContext& context, const Gemm& gemm);
// Whether the multiplications that Winograd saves should outweigh its transforms.
bool PrefersWinograd(const EmitContext& context, const Gemm& gemm);

// Makes the taps along the last axis part of the channels, where few channels would waste work.
void FoldTapsIntoChannels(const EmitContext& context, Gemm& gemm);

// `defaults` with the parameters of `given`; empty if one of those is not among them.
std::optional<Choice> Overridden(Choice defaults, const Choice& given);
// Whether include/gemm/locate_rows.cl can find this window's rows without a table.
bool AllowsDirectRows(const Gemm& gemm);
// A kernel with what every product template needs: `a` and the means to find its rows (see
// include/gemm/locate_rows.cl), A_STORED, rows, columns, TAPS, SUM and SUM_V, and
// STORE_SUMS(batch, row, column, sums) for `width` columns. `a` is the operand as the kernel
// will read it, packed or not. A `general` kernel has no TAPS, and takes as arguments what
// would give most layers a program of their own.
Kernel GemmKernel(const EmitContext& context, const char* name, const Gemm& gemm, const Operand& a,
                  bool indirect, int width, bool general = false);
// Adds `b`, B_STORED and b_batch(batch).
void AddRightOperand(Kernel& kernel, const Operand& b, int batch_rank);

}  // namespace onnxcl::ops
