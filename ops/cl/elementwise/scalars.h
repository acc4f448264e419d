#pragma once

#include "ops/cl/emit_context.h"

// A Map also computes the single numbers that it reads, such as the scale and zero point of a
// dynamic quantization, which would each take a launch. It stores them for their other readers.
namespace onnxcl::ops {

// As Operators::Claim, for a Map.
std::vector<ir::Value> ClaimScalars(const ir::Node& map);
void EmitMapWithScalars(const EmitContext& context, const Site& site);

}  // namespace onnxcl::ops
