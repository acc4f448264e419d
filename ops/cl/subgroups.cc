#include "ops/cl/subgroups.h"

#include "ops/cl/nvidia/ptx.h"
#include "ops/cl/targets/features.h"

namespace onnxcl::ops {
namespace {

// The values of SUBGROUPS.
enum Form : int { kLocalMemory, kReductions, kShuffles };

Form FormOf(const EmitContext& context) {
  if (HasWarpShuffles(context)) return kShuffles;
  const ocl::DeviceInfo& device = context.options.device;
  if (!Advertises(device, "subgroups") || !context.Works("subgroups")) return kLocalMemory;
  constexpr char kShuffle[] = "cl_khr_subgroup_shuffle";
  const ocl::DeviceInfo& target = context.target.limits;
  const bool target_only_reduces =
      Advertises(target, "subgroups") && !target.HasExtension(kShuffle);
  return device.HasExtension(kShuffle) && !target_only_reduces ? kShuffles : kReductions;
}

}  // namespace

bool HasSubgroups(const EmitContext& context) {
  if (HasWarpShuffles(context)) return true;
  return Advertises(context.target.limits, "subgroups") &&
         (!Advertises(context.options.device, "subgroups") || context.Works("subgroups"));
}

void DefineSubgroups(const EmitContext& context, Kernel& kernel, bool wanted) {
  const Form form = wanted ? FormOf(context) : kLocalMemory;
  kernel.Define("SUBGROUPS", form);
  if (form != kLocalMemory && !HasWarpShuffles(context)) kernel.Define("USES_OPENCL_C_2", 1);
}

void OfferSubgroups(const EmitContext& context, Choice& choice) {
  if (HasSubgroups(context)) choice.parameters[kSubgroups] = 1;
}

bool WantsSubgroups(const Choice& choice) {
  return choice.parameters.contains(kSubgroups) && choice[kSubgroups] != 0;
}

}  // namespace onnxcl::ops
