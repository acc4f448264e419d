#pragma once

#include "frontend/lower/lowering_context.h"

// The activations that are also parts of other ops.
namespace onnxcl::frontend {

inline Expr Silu(const Expr& x) { return x * ir::Sigmoid(x); }
Expr Softplus(const Expr& x);
Expr TanhGelu(const Expr& x);

// Applies what onnxruntime's optimiser has put in the attribute `activation` of a FusedConv or
// FusedGemm, with the parameters beside it.
Value WithFusedActivation(LoweringContext& context, Value x);
// Throws if that activation is unknown, or does not take those parameters.
void CheckFusedActivation(const SourceNode& node);

}  // namespace onnxcl::frontend
