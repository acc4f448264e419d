#pragma once

#include "ops/cl/emit_context.h"

// The launches for each primitive.
namespace onnxcl::ops {

// Picks among the functions below.
void EmitSite(const EmitContext& context, const Site& site);
// Launches of their own for the nodes in Site::claimed.
void EmitClaimed(const EmitContext& context, const Site& site);

void EmitAttention(const EmitContext& context, const Site& site);
void EmitConv(const EmitContext& context, const Site& site);
void EmitGroupedMatMul(const EmitContext& context, const Site& site);
void EmitLinearAttention(const EmitContext& context, const Site& site);
void EmitMatMul(const EmitContext& context, const Site& site);
void EmitNormalization(const EmitContext& context, const Site& site);
void EmitPool(const EmitContext& context, const Site& site);
void EmitPrefix(const EmitContext& context, const Site& site);
void EmitRecurrent(const EmitContext& context, const Site& site);
void EmitReduce(const EmitContext& context, const Site& site);
void EmitScatter(const EmitContext& context, const Site& site);
void EmitSort(const EmitContext& context, const Site& site);

}  // namespace onnxcl::ops
