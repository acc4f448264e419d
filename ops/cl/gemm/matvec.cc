// Products of few rows: decoding steps and classifier heads.

#include <algorithm>
#include <bit>

#include "ops/cl/gemm/default_blocks.h"
#include "ops/cl/subgroups.h"

namespace onnxcl::ops {
namespace {

constexpr char kName[] = "matvec";
// Up to this many columns cannot fill a large GPU without many slices.
constexpr int64_t kNarrowColumns = 2048;
// Past this many, half as many work-items still fill it.
constexpr int64_t kWideColumns = 4096;
// A slice must load more than it then adds up in local memory.
constexpr int64_t kFewestStepsOfSlice = 2;
// With more rows, the other variants' reuse of `b` always wins.
constexpr int64_t kMostTunedRows = 16;
// More would take the registers that a GPU's loads need.
constexpr int kMostLaneSums = 16;
constexpr int64_t kUnrolledSteps = 4;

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
  if (!context.policy().items_cooperate) {
    // Sums in about eight vector registers.
    n0 = along_channels ? (m0 <= 2 ? 4 : 2) : context.policy().most_lanes;
    k0 = along_channels ? 8 : 1;
  } else {
    const FewRowsPolicy& policy = context.policy().few_rows;
    group = context.GroupSize(policy.group_size);
    // Each row's step is in registers, as floats.
    if (m0 > policy.most_streamed_rows) k0 = std::min(k0, 4);
    const int64_t steps = SizeOrLarge(gemm.channels()) / k0;
    const int64_t columns = SizeOrLarge(gemm.columns());
    const int most = columns <= kNarrowColumns ? policy.most_slices_if_narrow : policy.most_slices;
    slices = static_cast<int>(std::bit_floor(static_cast<uint64_t>(
        std::clamp<int64_t>(steps / kFewestStepsOfSlice, 1, std::min(most, group)))));
    // Idle slices cost less than a program for each number of them.
    if (context.SharesProgram(SizeOrLarge(gemm.batches()) * columns * policy.most_slices)) {
      slices = std::max(slices, std::min(policy.most_slices, group));
    }
    // More columns to a work-item share its loads of `a`.
    if (along_channels)
      n0 = std::max(m0 > 1 || columns > kWideColumns ? 2 : 1, policy.fewest_columns);
  }
  Choice choice{kName,
                {{"m0", m0},
                 {"n0", n0},
                 {"k0", k0},
                 {"group", group},
                 {"slices", slices},
                 {"packed", packed ? 1 : 0}}};
  if (IsSingleOrHalf(gemm)) OfferSubgroups(context, choice);
  return choice;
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
  const Blocks blocks = BlocksOf(*choice);
  const bool legal = blocks.m0 >= 1 && blocks.m0 <= 8 && IsBlockSide(blocks.n0) &&
                     IsOneOf(blocks.k0, {1, 2, 4, 8, 16}) && (packed || AllowsRightInPlace(gemm)) &&
                     AllowsSlices(context, *choice, blocks);
  return legal ? choice : std::nullopt;
}

std::vector<Choice> Candidates(const EmitContext& context, const Gemm& gemm) {
  if (SizeOrLarge(gemm.rows()) > kMostTunedRows) return {};
  std::vector<Choice> choices = {{kName, {{"packed", 0}}}, {kName, {{"packed", 1}}}};
  if (!context.policy().items_cooperate) return choices;
  choices.push_back({kName, {{kSubgroups, 0}}});
  for (const int slices : {8, 32, 128}) {
    for (const int n0 : {1, 2, 4}) choices.push_back({kName, {{"slices", slices}, {"n0", n0}}});
  }
  return choices;
}

void Emit(const EmitContext& context, const Gemm& gemm, const Choice& choice) {
  const Blocks blocks = BlocksOf(choice);
  const bool packed = choice["packed"] != 0;
  Kernel kernel = RegisterKernel(context, "gemm/matvec", gemm, blocks, false);
  AddRight(context, kernel, gemm, blocks, packed ? RightLayout::kRuns : RightLayout::kInPlace);
  kernel.DefineType("SUM_RUN", gemm.sum_type(), blocks.k0);
  kernel.Define("KEEPS_LANES", !context.policy().items_cooperate ||
                                       blocks.m0 * blocks.n0 * blocks.k0 <= kMostLaneSums
                                   ? 1
                                   : 0);
  kernel.Define("SUMS_ARE_FLOATS", IsSingleOrHalf(gemm) ? 1 : 0);
  DefineSubgroups(context, kernel, choice["slices"] > 1 && WantsSubgroups(choice));
  const bool is_small = context.SharesProgram(gemm.batches() * gemm.columns() * choice["slices"]);
  const bool has_few_steps =
      SizeOrLarge(gemm.channels()) < kUnrolledSteps * blocks.k0 * choice["slices"];
  kernel.Define("UNROLLED_STEPS", is_small && has_few_steps ? 1 : kUnrolledSteps);
  kernel.set_joins_family(is_small);
  LaunchSlices(kernel, gemm, choice, packed || RightRunsAlongChannels(gemm));
}

}  // namespace

const GemmVariant kMatvecGemm = {kName, Complete, Candidates, Emit};

}  // namespace onnxcl::ops
