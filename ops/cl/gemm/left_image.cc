#include "ops/cl/gemm/left_image.h"

#include "ops/cl/images.h"

namespace onnxcl::ops {
namespace {

// A window's padding would cost a select for each texel, as an image of a buffer has no border.
bool Allows(const EmitContext& context, const Gemm& gemm, const Choice& choice) {
  return choice.variant == kNativeFloatGemm.name && !gemm.window && choice["k0"] % 4 == 0 &&
         gemm.channels().IsMultipleOf(choice["k0"]) &&
         AllowsTexels(context, gemm.a, gemm.a.rank() - 1, gemm.output);
}

}  // namespace

Choice WithLeftImage(const EmitContext& context, const Gemm& gemm, Choice choice) {
  if (PrefersImages(context) && Allows(context, gemm, choice)) choice.parameters[kLeftImage] = 1;
  return choice;
}

std::optional<Choice> CompleteWithLeftImage(const EmitContext& context, const Gemm& gemm,
                                            const GemmVariant& variant, Choice given) {
  const auto asked = given.parameters.extract(kLeftImage);
  std::optional<Choice> choice = variant.complete(context, gemm, given);
  if (!choice) return std::nullopt;
  if (asked.empty()) return WithLeftImage(context, gemm, *choice);
  if (Allows(context, gemm, *choice)) choice->parameters[kLeftImage] = asked.mapped() != 0 ? 1 : 0;
  return choice;
}

bool ReadsLeftImage(const Choice& choice) {
  return choice.parameters.contains(kLeftImage) && choice[kLeftImage] != 0;
}

}  // namespace onnxcl::ops
