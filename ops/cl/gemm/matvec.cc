// Products of few rows: decoding steps and classifier heads.

#include <algorithm>
#include <bit>

#include "ops/cl/gemm/default_blocks.h"

namespace onnxcl::ops {
namespace {

constexpr char kName[] = "matvec";

// A GPU's work-items read the longest stretches together when a column's channels are neighbours.
bool PrefersPacked(const Gemm& gemm) {
  return !AllowsRightInPlace(gemm) || (gemm.b.is_constant && !RightRunsAlongChannels(gemm));
}

Choice Defaults(const EmitContext& context, const Gemm& gemm, bool packed) {
  const int m0 = static_cast<int>(std::clamp<int64_t>(SizeOr(gemm.rows(), 4), 1, 4));
  const bool along_channels = packed || RightRunsAlongChannels(gemm);
  const int per_load = std::clamp(128 / Bits(gemm.b.dtype), 4, 8);
  int n0 = along_channels ? 1 : per_load;
  int k0 = along_channels ? per_load : 1;
  int group = 1;
  int slices = 1;
  if (context.target.is_cpu()) {
    n0 = along_channels ? (m0 <= 2 ? 4 : 2) : 16;
    k0 = along_channels ? 8 : 1;
  } else {
    const bool mobile = context.target.family == Family::kMobileGpu;
    group = context.GroupSize(mobile ? 64 : 128);
    // Each slice should have a few steps. With many columns, they fill the device by themselves.
    const int64_t steps = SizeOr(gemm.channels(), 1024) / k0;
    const int64_t columns = SizeOr(gemm.columns(), 1024);
    const int64_t most = mobile ? 16 : columns <= 2048 ? 64 : 32;
    slices = static_cast<int>(std::bit_floor(
        static_cast<uint64_t>(std::clamp<int64_t>(steps / 2, 1, std::min<int64_t>(most, group)))));
    // More columns to a work-item share its loads of `a`.
    if (along_channels && (m0 > 1 || columns > 4096 || mobile)) n0 = 2;
  }
  return {kName,
          {{"m0", m0},
           {"n0", n0},
           {"k0", k0},
           {"group", group},
           {"slices", slices},
           {"packed", packed ? 1 : 0}}};
}

std::optional<Choice> Complete(const EmitContext& context, const Gemm& gemm, const Choice& given) {
  if (gemm.window || (!IsSingleOrHalf(gemm) && !IsQuantized(gemm))) return std::nullopt;
  const bool packed =
      given.parameters.contains("packed") ? given["packed"] != 0 : PrefersPacked(gemm);
  Choice defaults = Defaults(context, gemm, packed);
  if (given.parameters.contains("slices")) {
    defaults.parameters["group"] = std::max(defaults["group"], given["slices"]);
  }
  const std::optional<Choice> choice = Overridden(defaults, given);
  if (!choice) return std::nullopt;
  const Blocks blocks = Blocks::Of(*choice);
  const bool legal = blocks.m0 >= 1 && blocks.m0 <= 8 && IsBlockSide(blocks.n0) &&
                     IsOneOf(blocks.k0, {1, 2, 4, 8, 16}) && (packed || AllowsRightInPlace(gemm)) &&
                     AllowsSlices(context, *choice, blocks);
  return legal ? choice : std::nullopt;
}

std::vector<Choice> Candidates(const EmitContext& context, const Gemm& gemm) {
  if (SizeOr(gemm.rows(), 1024) > 16) return {};
  std::vector<Choice> choices = {{kName, {{"packed", 0}}}, {kName, {{"packed", 1}}}};
  if (context.target.is_cpu()) return choices;
  for (const int slices : {8, 32, 128}) {
    for (const int n0 : {1, 2, 4}) choices.push_back({kName, {{"slices", slices}, {"n0", n0}}});
  }
  return choices;
}

void Emit(const EmitContext& context, const Gemm& gemm, const Choice& choice) {
  const Blocks blocks = Blocks::Of(choice);
  const bool packed = choice["packed"] != 0;
  Kernel kernel = RegisterKernel(context, "gemm/matvec", gemm, blocks, false);
  AddRight(context, kernel, gemm, blocks, packed ? RightLayout::kRuns : RightLayout::kInPlace);
  kernel.DefineType("SUM_RUN", gemm.sum_type(), blocks.k0);
  // Several loads in flight hide the memory's latency.
  kernel.Define("STEP_LOOP", "_Pragma(\"unroll 4\")");
  LaunchSlices(kernel, gemm, choice, packed || RightRunsAlongChannels(gemm));
}

}  // namespace

const GemmVariant kMatvecGemm = {kName, Complete, Candidates, Emit};

}  // namespace onnxcl::ops
