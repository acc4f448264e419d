#pragma once

#include "ops/cl/emit_context.h"

// Attention in one launch that never stores the scores.
namespace onnxcl::ops {

inline constexpr char kTensorCoreAttention[] = "attention_mma";
inline constexpr char kFloatAttention[] = "attention_fma";
// The variant that is not fused: a product, a softmax and a product.
inline constexpr char kAttentionInSteps[] = "attention_steps";

// Each gives the legal choices of its variant, best first.
std::vector<Choice> TensorCoreAttentionChoices(const EmitContext& context, const Site& site);
std::vector<Choice> FloatAttentionChoices(const EmitContext& context, const Site& site);
void EmitFusedAttention(const EmitContext& context, const Site& site, const Choice& choice);

}  // namespace onnxcl::ops
