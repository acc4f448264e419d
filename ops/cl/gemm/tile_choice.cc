#include "ops/cl/gemm/tile_choice.h"

#include <algorithm>

#include "ops/cl/gemm/variant.h"
#include "ops/cl/nvidia/tensor_cores.h"

namespace onnxcl::ops {
namespace {

struct Tile {
  TileForm form;
  int m;
  int n;
  int warps_m;
  int warps_n;
  int chunks;
  int stages;
  // Work-groups that a multiprocessor should hold at once, which limits their registers.
  int resident;
  // Roughly nanoseconds on an H100, fitted to rank the tiles on common layers: for a step while
  // other groups keep the multiprocessor busy, for a step alone, and to start and finish a group.
  int busy_step;
  int lone_step;
  int overhead;
};

using enum TileForm;
constexpr Tile kTiles[] = {
    {kFma, 32, 32, 4, 1, 8, 4, 6, 274, 354, 114},
    {kFma, 32, 64, 2, 2, 8, 3, 5, 432, 523, 215},
    {kFma, 64, 64, 2, 1, 4, 2, 6, 412, 933, 834},
    {kFma, 64, 64, 2, 2, 8, 3, 4, 750, 862, 590},
    {kFma, 64, 128, 2, 2, 8, 2, 3, 1436, 1606, 907},
    {kFma, 128, 64, 4, 1, 4, 4, 3, 756, 845, 825},
    {kFma, 128, 64, 4, 1, 8, 2, 3, 1436, 1640, 976},
    {kMma, 32, 32, 2, 1, 8, 6, 4, 79, 153, 284},
    {kMma, 32, 64, 2, 2, 8, 6, 3, 128, 199, 400},
    {kMma, 64, 64, 2, 2, 8, 3, 4, 186, 324, 461},
    {kMma, 128, 64, 4, 1, 4, 3, 4, 168, 320, 656},
    {kMma, 128, 128, 2, 2, 8, 3, 2, 434, 588, 1608},
    {kWgmma, 64, 64, 4, 1, 8, 3, 4, 133, 381, 542},
    {kWgmma, 64, 64, 4, 1, 8, 6, 2, 153, 222, 680},
    {kWgmma, 64, 96, 4, 1, 8, 5, 2, 173, 239, 697},
    {kWgmma, 64, 128, 4, 1, 8, 3, 3, 177, 340, 778},
    {kWgmma, 64, 128, 4, 1, 8, 4, 2, 190, 327, 844},
    {kWgmma, 128, 64, 8, 1, 4, 4, 3, 163, 306, 626},
    {kWgmma, 128, 64, 8, 1, 8, 3, 3, 222, 375, 660},
    {kWgmma, 128, 96, 8, 1, 8, 6, 1, 304, 304, 1024},
    {kWgmma, 128, 128, 8, 1, 8, 3, 2, 291, 384, 1428},
    {kWgmma, 128, 128, 8, 1, 8, 5, 1, 322, 322, 1405},
    {kWgmma, 128, 192, 8, 1, 8, 5, 1, 396, 396, 2169},
    {kWgmma, 128, 256, 8, 1, 8, 4, 1, 479, 479, 2813},
    {kWgmma, 256, 64, 8, 1, 4, 5, 2, 246, 335, 1472},
    {kWgmma, 256, 128, 8, 1, 8, 4, 1, 535, 535, 3060},
};
constexpr int kSplits[] = {1, 2, 3, 4, 6, 8, 12, 16};

int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

// A problem's sizes, by their hints.
struct Sizes {
  explicit Sizes(const Gemm& gemm)
      : batches(gemm.batches().hint()),
        rows(gemm.rows().hint()),
        columns(gemm.columns().hint()),
        chunks(gemm.taps() * DivideUp(gemm.channels().hint() * Bits(gemm.a.dtype), 128)) {}

  int64_t Tiles(const Tile& tile) const {
    return batches * DivideUp(rows, tile.m) * DivideUp(columns, tile.n);
  }

  int64_t batches;
  int64_t rows;
  int64_t columns;
  int64_t chunks;
};

bool HasForm(TileForm form, const EmitContext& context, const Gemm& gemm) {
  const DType dtype = gemm.a.dtype;
  if (form == kFma) return dtype == DType::kFloat32;
  const int capability = context.target.limits.nvidia_capability;
  const bool is_narrow = dtype == DType::kFloat16 || Bits(dtype) == 8;
  if (!is_narrow && !(dtype == DType::kFloat32 && gemm.allow_tf32)) return false;
  // Without PTX the software form runs, on any device.
  if (!context.code.ptx) return true;
  return form == kMma ? context.Works("nvidia_mma")
                      : capability == 90 && context.Works("nvidia_wgmma");
}

// Work-groups of one launch can pass data only where memory is known to be coherent.
bool MaySplit(const EmitContext& context) {
  return context.code.ptx || context.options.device.type == ocl::DeviceType::kCpu;
}

// In nanoseconds, without the launch itself.
int64_t EstimatedTime(const Tile& tile, int splits, const Sizes& sizes,
                      const EmitContext& context) {
  const int64_t steps = DivideUp(DivideUp(sizes.chunks, tile.chunks), splits);
  const int64_t groups = DivideUp(sizes.Tiles(tile) * splits, context.target.limits.compute_units);
  const auto wave = [&](int64_t together) {
    return std::max(together * (steps * tile.busy_step + tile.overhead),
                    steps * tile.lone_step + tile.overhead);
  };
  const int64_t full_waves = (groups - 1) / tile.resident;
  const int64_t gathering =
      splits > 1 ? 1294 + (35 * splits + 78 * groups) * tile.m * tile.n / 1024 : 0;
  return full_waves * wave(tile.resident) + wave(groups - full_waves * tile.resident) + gathering;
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
  if (tile.form == kFma) choice.parameters["unroll"] = 2;
  return choice;
}

bool Agrees(const Choice& choice, const Choice& given) {
  return std::ranges::all_of(given.parameters, [&](const auto& parameter) {
    const auto& [name, value] = parameter;
    return name == "splits" || name == "indirect" || name == "unroll" ||
           (choice.parameters.contains(name) && choice[name] == value);
  });
}

struct Estimate {
  Choice choice;
  int64_t time;
};

// Every legal tile and split, quickest first.
std::vector<Estimate> Rank(TileForm form, const EmitContext& context, const Gemm& gemm) {
  std::vector<Estimate> estimates;
  if (!HasForm(form, context, gemm)) return estimates;
  const Sizes sizes(gemm);
  for (const Tile& tile : kTiles) {
    const int threads = tile.warps_m * tile.warps_n * 32;
    const int64_t bytes = int64_t{16} * tile.stages * (tile.m + tile.n) * tile.chunks;
    if (tile.form != form || !FitsLocalMemory(context, bytes) ||
        context.GroupSize(threads) < threads)
      continue;
    // Floats are rounded in local memory first, which only large tiles make up for.
    const bool rounds_slowly =
        form == kWgmma && gemm.a.dtype == DType::kFloat32 && tile.m * tile.n < 128 * 128;
    for (const int splits : kSplits) {
      if (splits > 1 && (!MaySplit(context) ||
                         sizes.Tiles(tile) * splits > 4 * context.target.limits.compute_units ||
                         sizes.chunks < int64_t{splits} * tile.chunks)) {
        break;
      }
      estimates.push_back(
          {ToChoice(tile, splits, !AllowsDirectRows(gemm)),
           EstimatedTime(tile, splits, sizes, context) * (rounds_slowly ? 3 : 2) / 2});
    }
  }
  std::ranges::stable_sort(estimates, {}, &Estimate::time);
  return estimates;
}

}  // namespace

bool FitsLocalMemory(const EmitContext& context, int64_t bytes) {
  if (bytes <= context.target.limits.local_memory_bytes) return true;
  // NVIDIA reports 48 KB, but runs kernels that declare as much as a multiprocessor has.
  const int capability = context.target.limits.nvidia_capability;
  if (capability < 80 || bytes > (capability == 80 ? 163 : capability == 90 ? 227 : 99) << 10)
    return false;
  return context.code.ptx ? context.Works("nvidia_large_local_memory")
                          : bytes <= context.options.device.local_memory_bytes;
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
    const bool legal = c["splits"] >= 1 && c["splits"] <= (MaySplit(context) ? 64 : 1) &&
                       (c["indirect"] != 0 || AllowsDirectRows(gemm)) &&
                       (form != kFma || (c["unroll"] >= 1 && c["unroll"] <= 8));
    return legal ? choice : std::nullopt;
  }
  return std::nullopt;
}

std::vector<Choice> TiledCandidates(TileForm form, const EmitContext& context, const Gemm& gemm) {
  std::vector<Choice> choices;
  const Family family = context.target.family;
  if (family == Family::kCpu || (form != kFma && family != Family::kNvidia)) return choices;
  for (const Estimate& estimate : Rank(form, context, gemm)) choices.push_back(estimate.choice);
  return choices;
}

std::optional<Choice> BestTiledChoice(const EmitContext& context, const Gemm& gemm) {
  std::optional<Estimate> best;
  for (const TileForm form : {kFma, kMma, kWgmma}) {
    if (form != kFma && !HasTensorCores(context)) break;
    const std::vector<Estimate> ranked = Rank(form, context, gemm);
    if (!ranked.empty() && (!best || ranked.front().time < best->time)) best = ranked.front();
  }
  return best ? std::optional(best->choice) : std::nullopt;
}

}  // namespace onnxcl::ops
