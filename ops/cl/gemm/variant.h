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
  // Whether `emit` takes care of Gemm::b_zero. Null means never.
  bool (*sums_rows)(const Choice&) = nullptr;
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
extern const GemmVariant kHaloGemm;
extern const GemmVariant kTmaGemm;
extern const GemmVariant kWinogradGemm;

}  // namespace onnxcl::ops
