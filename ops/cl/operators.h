#pragma once

#include "ops/cl/context.h"

// The launches for each primitive.
namespace onnxcl::ops {

void EmitAttention(const Context& context, const Site& site);
void EmitConv(const Context& context, const Site& site);
void EmitMatMul(const Context& context, const Site& site);
void EmitNormalization(const Context& context, const Site& site);
void EmitPool(const Context& context, const Site& site);
void EmitPrefix(const Context& context, const Site& site);
void EmitRecurrent(const Context& context, const Site& site);
void EmitReduce(const Context& context, const Site& site);
void EmitScatter(const Context& context, const Site& site);
void EmitSort(const Context& context, const Site& site);

}  // namespace onnxcl::ops
