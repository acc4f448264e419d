#pragma once

#include "ops/cl/emit_context.h"

// For templates that include include/subgroup.cl.
namespace onnxcl::ops {

// Whether the target has subgroups that did not fail their probe.
bool HasSubgroups(const EmitContext& context);
// Defines SUBGROUPS. Unless `wanted`, and on a device that lacks them, local memory serves.
void DefineSubgroups(const EmitContext& context, Kernel& kernel, bool wanted = true);

inline constexpr char kSubgroups[] = "subgroups";
// Adds that parameter, set to 1, where the target has them.
void OfferSubgroups(const EmitContext& context, Choice& choice);
bool WantsSubgroups(const Choice& choice);

}  // namespace onnxcl::ops
