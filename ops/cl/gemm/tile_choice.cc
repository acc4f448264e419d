#include "ops/cl/gemm/tile_choice.h"

#include <algorithm>

#include "ops/cl/gemm/left_operand.h"
#include "ops/cl/nvidia/ptx.h"
#include "ops/cl/nvidia/tensor_cores.h"

namespace onnxcl::ops {
namespace {

using enum TileForm;

constexpr int kSplits[] = {1, 2, 3, 4, 6, 8, 12, 16};
// Splitting only serves to fill the device, which this many groups for each compute unit do.
constexpr int64_t kMostSplitGroups = 4;
// Smaller tiles leave little over after their last round, and do not repay a longer build.
constexpr int kLargeTileSums = 128 * 64;
// Shorter splits mostly wait for their first step.
constexpr int64_t kFewestTailSteps = 2;
// By one work-group, from block-quantized weights; measured on an H200.
constexpr int64_t kChunksExpandedInNanosecond = 5;

int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

// A problem's sizes, by their hints.
struct Sizes {
  Sizes(TileForm form, const Gemm& gemm)
      : batches(gemm.batches().hint()),
        rows(gemm.rows().hint()),
        columns(gemm.columns().hint()),
        chunks(gemm.taps() * DivideUp(gemm.channels().hint() * TileBits(form, gemm), 128)),
        expands(IsFloat(gemm.a.dtype) && !IsFloat(gemm.b.dtype)) {}

  int64_t Tiles(const Tile& tile) const {
    return batches * DivideUp(rows, tile.m) * DivideUp(columns, tile.n);
  }

  int64_t batches;
  int64_t rows;
  int64_t columns;
  int64_t chunks;
  // The weights are block-quantized.
  bool expands;
};

bool HasForm(TileForm form, const EmitContext& context, const Gemm& gemm) {
  const DType dtype = gemm.a.dtype;
  const bool is_narrow = dtype == DType::kFloat16 || Bits(dtype) == 8;
  if (form == kFma) return is_narrow || dtype == DType::kFloat32;
  if (!is_narrow && !(dtype == DType::kFloat32 && gemm.numerics.is_tf32())) return false;
  return form == kMma ? AllowsMma(context) : AllowsWgmma(context);
}

// Tensor cores always beat plain arithmetic on narrow types.
bool IsWorthRanking(TileForm form, const EmitContext& context, const Gemm& gemm) {
  return form == kFma ? Bits(gemm.a.dtype) == 32 || !HasTensorCores(context)
                      : HasTensorCores(context);
}

// Work-groups of one launch can pass data only where memory is known to be coherent.
bool MaySplit(const EmitContext& context) {
  return context.policy().driver.groups_are_coherent ||
         HasDeviceWideFences(context.options, context.target);
}

// In nanoseconds, without the launch itself. tools/tile_costs/fit.py has the same formula, for
// plain weights.
int64_t EstimatedTime(const Tile& tile, int splits, int64_t tiles, const Sizes& sizes,
                      const EmitContext& context) {
  const int64_t steps = DivideUp(DivideUp(sizes.chunks, tile.chunks), splits);
  const int64_t groups = DivideUp(tiles * splits, context.target.limits.compute_units);
  const int64_t overhead =
      tile.cost.overhead +
      (sizes.expands ? steps * tile.n * tile.chunks / kChunksExpandedInNanosecond : 0);
  const auto wave = [&](int64_t together) {
    return std::max(together * (steps * tile.cost.busy_step + overhead),
                    steps * tile.cost.lone_step + overhead);
  };
  const int64_t full_waves = (groups - 1) / tile.resident;
  const SplitCost& split = context.policy().gemm.tile_table.split_cost;
  const int64_t gathering =
      splits > 1 ? split.fixed + (split.per_split * splits + split.per_group * groups) * tile.m *
                                     tile.n / 1024
                 : 0;
  return full_waves * wave(tile.resident) + wave(groups - full_waves * tile.resident) + gathering;
}

// Where programs are slow to build, another tile than the commonest must gain more than a trifle.
int64_t BuildCost(const Tile& tile, const EmitContext& context) {
  constexpr int64_t kTrifle = 400;
  const bool is_rare = tile.form == kFma && tile.m * tile.n > 32 * 32;
  return is_rare && context.policy().most_items_in_shared_program > 0 ? kTrifle : 0;
}

Choice ToChoice(const Tile& tile, int splits, bool indirect) {
  Choice choice{VariantName(tile.form),
                {{"m", tile.m},
                 {"n", tile.n},
                 {"warps_m", tile.warps_m},
                 {"warps_n", tile.warps_n},
                 {"chunks", tile.chunks},
                 {"stages", tile.stages},
                 {"resident", tile.resident},
                 {"splits", splits},
                 {"indirect", indirect ? 1 : 0}}};
  if (tile.form == kFma)
    choice.parameters["unroll"] = tile.m * tile.n >= kLargeTileSums ? tile.chunks / 2 : 2;
  return choice;
}

// The tiles that are left after the last round in which every compute unit has one are split, so
// that they fill the device too.
void AddTailSplits(const Tile& tile, const Sizes& sizes, const EmitContext& context,
                   const Gemm& gemm, std::vector<Estimate>& estimates) {
  const int64_t units = context.target.limits.compute_units;
  const int64_t left = sizes.Tiles(tile) % units;
  const int64_t whole = sizes.Tiles(tile) - left;
  if (tile.form != kFma || tile.m * tile.n < kLargeTileSums || !MaySplit(context) || left == 0 ||
      whole == 0) {
    return;
  }
  for (const int splits : kSplits) {
    if (splits == 1 || sizes.chunks < int64_t{splits} * tile.chunks * kFewestTailSteps) continue;
    Choice choice = ToChoice(tile, 1, !AllowsDirectRows(gemm));
    choice.parameters[kTailSplits] = splits;
    estimates.push_back({choice, BuildCost(tile, context) +
                                     EstimatedTime(tile, 1, whole, sizes, context) +
                                     EstimatedTime(tile, splits, left, sizes, context)});
  }
}

bool Agrees(const Choice& choice, const Choice& given) {
  if (given.parameters.contains("splits") &&
      given.parameters.contains(kTailSplits) != choice.parameters.contains(kTailSplits)) {
    return false;
  }
  return std::ranges::all_of(given.parameters, [&](const auto& parameter) {
    const auto& [name, value] = parameter;
    return name == "splits" || name == "indirect" || name == "unroll" ||
           (choice.parameters.contains(name) && choice[name] == value);
  });
}

// Every legal tile and split, quickest first.
std::vector<Estimate> Rank(TileForm form, const EmitContext& context, const Gemm& gemm) {
  std::vector<Estimate> estimates;
  if (!HasForm(form, context, gemm)) return estimates;
  const Sizes sizes(form, gemm);
  for (const Tile& tile : context.policy().gemm.tile_table.tiles) {
    const int threads = tile.warps_m * tile.warps_n * kWarpSize;
    if (tile.form != form || !FitsLocalMemory(context, tile.local_bytes()) ||
        context.GroupSize(threads) < threads)
      continue;
    // Floats are rounded in local memory first, which only large tiles make up for.
    const bool rounds_slowly =
        form == kWgmma && gemm.a.dtype == DType::kFloat32 && tile.m * tile.n < 128 * 128;
    for (const int splits : kSplits) {
      if (splits > 1 &&
          (!MaySplit(context) ||
           sizes.Tiles(tile) * splits > kMostSplitGroups * context.target.limits.compute_units ||
           sizes.chunks < int64_t{splits} * tile.chunks)) {
        break;
      }
      estimates.push_back({ToChoice(tile, splits, !AllowsDirectRows(gemm)),
                           BuildCost(tile, context) +
                               EstimatedTime(tile, splits, sizes.Tiles(tile), sizes, context) *
                                   (rounds_slowly ? 3 : 2) / 2});
    }
    AddTailSplits(tile, sizes, context, gemm, estimates);
  }
  std::ranges::stable_sort(estimates, {}, &Estimate::time);
  return estimates;
}

}  // namespace

bool FitsLocalMemory(const EmitContext& context, int64_t bytes) {
  return bytes <= context.target.limits.local_memory_bytes ||
         FitsUnreportedLocalMemory(context, bytes);
}

int TileBits(TileForm form, const Gemm& gemm) {
  const bool widens = form == kFma && IsFloat(gemm.a.dtype) && !gemm.numerics.is_half();
  return widens ? 32 : Bits(gemm.a.dtype);
}

const char* VariantName(TileForm form) {
  return form == kFma ? "tiled_fma" : form == kMma ? "tiled_mma" : "tiled_wgmma";
}

std::optional<Choice> CompleteTiled(TileForm form, const EmitContext& context, const Gemm& gemm,
                                    const Choice& given) {
  for (const Estimate& estimate : Rank(form, context, gemm)) {
    if (!Agrees(estimate.choice, given)) continue;
    std::optional<Choice> choice = Overridden(estimate.choice, given);
    if (!choice) return std::nullopt;
    const Choice& c = *choice;
    const int most_splits = MaySplit(context) && !c.parameters.contains(kTailSplits) ? 64 : 1;
    const bool legal = c["splits"] >= 1 && c["splits"] <= most_splits &&
                       (c["indirect"] != 0 || AllowsDirectRows(gemm)) &&
                       (form != kFma || (c["unroll"] >= 1 && c["unroll"] <= 8));
    return legal ? choice : std::nullopt;
  }
  return std::nullopt;
}

std::vector<Choice> TiledCandidates(TileForm form, const EmitContext& context, const Gemm& gemm) {
  if (context.policy().gemm.tiled == Use::kNever || !IsWorthRanking(form, context, gemm)) return {};
  return ChoicesOf(Rank(form, context, gemm));
}

std::vector<Choice> ChoicesOf(const std::vector<Estimate>& estimates) {
  std::vector<Choice> choices;
  choices.reserve(estimates.size());
  for (const Estimate& estimate : estimates) choices.push_back(estimate.choice);
  return choices;
}

std::optional<Estimate> FirstOf(const std::vector<Estimate>& estimates) {
  return estimates.empty() ? std::nullopt : std::optional(estimates.front());
}

bool RanksWgmma(const EmitContext& context) {
  return context.policy().warp_group_tensor_cores && HasTensorCores(context);
}

std::optional<Estimate> BestTiledChoice(const EmitContext& context, const Gemm& gemm) {
  std::optional<Estimate> best;
  for (const TileForm form : {kFma, kMma, kWgmma}) {
    if (!IsWorthRanking(form, context, gemm)) continue;
    const std::optional<Estimate> first = FirstOf(Rank(form, context, gemm));
    if (first && (!best || first->time < best->time)) best = first;
  }
  return best;
}

}  // namespace onnxcl::ops
