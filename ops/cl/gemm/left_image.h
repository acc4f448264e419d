#pragma once

#include "ops/cl/gemm/variant.h"

// The parameter with which native_float reads its left operand through an image. A choice has it
// only where that is the default, or was asked for.
namespace onnxcl::ops {

inline constexpr char kLeftImage[] = "left_image";

// As GemmVariant::complete, with this parameter.
std::optional<Choice> CompleteWithLeftImage(const EmitContext& context, const Gemm& gemm,
                                            const GemmVariant& variant, Choice given);
// A variant's finished choice, with the default for it.
Choice WithLeftImage(const EmitContext& context, const Gemm& gemm, Choice choice);
bool ReadsLeftImage(const Choice& choice);

}  // namespace onnxcl::ops
