#include "ops/cl/images.h"

#include "ops/cl/targets/features.h"
#include "ops/codegen/c_text.h"

namespace onnxcl::ops {

bool AllowsTexels(const EmitContext& context, const Operand& operand, int axis,
                  const Operand& output) {
  using Kind = planner::Storage::Kind;
  constexpr char kFeature[] = "image_reads";
  const ocl::DeviceInfo& limits = context.target.limits;
  if (!Advertises(limits, kFeature) || !HasTexels(operand.dtype) || operand.storage < 0 ||
      operand.storage == output.storage || axis >= operand.rank() ||
      !operand.shape[axis].IsMultipleOf(4) || !planner::IsAlignedAlong(operand, axis, 4)) {
    return false;
  }
  // A caller's memory may be part of a larger buffer, which not every driver makes an image of.
  const planner::Storage& storage = context.plan.storage(operand);
  if (storage.kind != Kind::kTemporary && storage.kind != Kind::kUploaded) return false;
  return storage.bytes <= limits.max_image_texels * ByteSize(operand.dtype, 4) &&
         context.Works(kFeature);
}

Operand AsImage(const EmitContext& context, Operand operand, int axis, const Operand& output) {
  operand.as_image = AllowsTexels(context, operand, axis, output);
  return operand;
}

Formula WithImage(const EmitContext& context, Formula formula, int axis, const Operand& output) {
  Operand& first = formula.inputs.front();
  first = AsImage(context, first, axis, output);
  return formula;
}

bool PrefersImages(const EmitContext& context) {
  return context.policy().image_reads == Use::kByDefault;
}

}  // namespace onnxcl::ops
