#pragma once

#include "ops/cl/emit_context.h"

// For templates that include include/subgroup.cl.
namespace onnxcl::ops {

// Whether the target has subgroups that did not fail their probe.
bool HasSubgroups(const EmitContext& context);
// Defines SUBGROUPS. Unless `wanted`, and on a device that lacks them, local memory serves.
void DefineSubgroups(const EmitContext& context, Kernel& kernel, bool wanted = true);

}  // namespace onnxcl::ops
