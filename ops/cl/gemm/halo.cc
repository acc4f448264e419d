// Convolutions whose taps share one copy of their pixels in local memory. See gemm/halo.cl.

#include "ops/cl/gemm/halo.h"

#include <algorithm>

#include "ops/cl/elementwise/map.h"
#include "ops/cl/gemm/left_operand.h"
#include "ops/cl/gemm/tile_choice.h"
#include "ops/cl/gemm/tiled.h"
#include "ops/cl/nvidia/ptx.h"
#include "ops/cl/nvidia/tensor_cores.h"
#include "ops/cl/window/window.h"

namespace onnxcl::ops {
namespace {

constexpr int kChunks = 4;
constexpr int kChunkBytes = 16;
constexpr int kHalvesInChunk = 8;
// Whole repeats of the swizzle.
constexpr int kPositionsStagedTogether = 16;
constexpr int64_t kMostPlaneTaps = 25;

struct HaloTile {
  int m;
  int n;
  int warps;
  int stages;
  int resident;
  // As measured on an H200, in the units of TileCost: one tap of a step, and a tile's stores.
  int tap_cost;
  int tile_cost;
};

constexpr HaloTile kTiles[] = {
    {256, 32, 8, 2, 2, 105, 425},
    {512, 32, 16, 3, 1, 185, 550},
    {256, 64, 8, 3, 1, 150, 630},
    {512, 64, 16, 2, 1, 265, 1550},
};
// To fill the first stage.
constexpr int64_t kStartCost = 900;

// The input with its padding written out.
struct Positions {
  explicit Positions(const Gemm& gemm) : axes(WindowAxes(*gemm.window)) {
    pitch_h = Pitch(gemm, axes[1]);
    pitch_w = Pitch(gemm, axes[2]);
    planes = gemm.output.shape[gemm.row_axes[0]] * Extent(gemm, axes[0]);
  }

  static int64_t Reach(const WindowAxis& axis) { return (axis.size - 1) * axis.dilation; }
  static Dim Extent(const Gemm& gemm, const WindowAxis& axis) {
    return axis.index >= 0 ? gemm.output.shape[gemm.row_axes[1 + axis.index]] : 1;
  }
  // The padding after a line is also that before the next.
  static Dim Pitch(const Gemm& gemm, const WindowAxis& axis) {
    if (axis.index < 0) return 1;
    const Dim input = gemm.a.shape[gemm.batch_rank + 1 + axis.index];
    return std::max(input + std::max(axis.pad_begin, axis.pad_end), Extent(gemm, axis));
  }

  int64_t plane_taps() const { return axes[1].size * axes[2].size; }
  Dim Tiles(const Gemm& gemm, const HaloTile& tile) const {
    return CeilDiv(planes * pitch_h * pitch_w, tile.m) * CeilDiv(gemm.columns(), tile.n);
  }
  int64_t Staged(const HaloTile& tile) const {
    return RoundUp(tile.m + Reach(axes[1]) * pitch_w + Reach(axes[2]), kPositionsStagedTogether)
        .hint();
  }

  std::array<WindowAxis, 3> axes;
  Dim pitch_h;
  Dim pitch_w;
  Dim planes;
};

Dim ChannelSteps(const Gemm& gemm) { return CeilDiv(gemm.channels(), kChunks * kHalvesInChunk); }

bool IsPossible(const EmitContext& context, const Gemm& gemm) {
  if (!gemm.window || !AllowsDirectRows(gemm) || gemm.a.dtype != DType::kFloat16 ||
      !Same(gemm.batches(), 1) || !gemm.channels().is_constant() || Same(gemm.channels(), 0)) {
    return false;
  }
  const auto [depth, height, width] = WindowAxes(*gemm.window);
  const auto slides = [](const WindowAxis& axis) {
    return axis.stride == 1 && axis.pad_begin.is_constant() && axis.pad_end.is_constant() &&
           axis.pad_begin >= 0 && axis.pad_end >= 0;
  };
  // The width sets the halo's size, and so the program.
  const bool halo_is_fixed = height.size == 1 || gemm.a.shape.end()[-2].is_constant();
  const int64_t taps = height.size * width.size;
  return slides(height) && slides(width) && halo_is_fixed && taps > 1 && taps <= kMostPlaneTaps &&
         AllowsWgmma(context);
}

Choice ToChoice(const HaloTile& tile) { return {kHaloGemm.name, {{"m", tile.m}, {"n", tile.n}}}; }

// Those that fit, quickest first.
std::vector<Estimate> Rank(const EmitContext& context, const Gemm& gemm) {
  std::vector<Estimate> estimates;
  if (!IsPossible(context, gemm)) return estimates;
  const Positions positions(gemm);
  const int64_t taps = ChannelSteps(gemm).hint() * gemm.taps();
  for (const HaloTile& tile : kTiles) {
    const int64_t rows = positions.Staged(tile) + positions.plane_taps() * tile.n;
    const int threads = tile.warps * kWarpSize;
    if (!FitsLocalMemory(context, rows * kChunks * kChunkBytes * tile.stages * tile.resident) ||
        context.GroupSize(threads) < threads) {
      continue;
    }
    const Dim turns =
        CeilDiv(positions.Tiles(gemm, tile).hint(), context.target.limits.compute_units);
    estimates.push_back(
        {ToChoice(tile), kStartCost + turns.hint() * (taps * tile.tap_cost + tile.tile_cost)});
  }
  std::ranges::stable_sort(estimates, {}, &Estimate::time);
  return estimates;
}

void Emit(const EmitContext& context, const Gemm& gemm, const Choice& choice) {
  const HaloTile& tile = *std::ranges::find(kTiles, choice, ToChoice);
  const Positions positions(gemm);
  const Operand a = InChunks(context, gemm.a, gemm.a.rank() - 1, gemm.batch_rank, false);
  Kernel kernel = GemmKernel(context, "gemm/halo", gemm, a, /*indirect=*/false, kHalvesInChunk);
  AddTileWeights(context, kernel, gemm, TileForm::kWgmma);
  DefineTile(context, kernel,
             {.form = TileForm::kWgmma,
              .m = tile.m,
              .n = tile.n,
              .warps_m = tile.warps,
              .warps_n = 1,
              .chunks = kChunks,
              .stages = tile.stages,
              .resident = tile.resident},
             {.bits = Bits(a.dtype), .width = kHalvesInChunk});
  DefineTensorCoreTypes(kernel, a.dtype, a.dtype);
  kernel.set_outgrows_chains(true);
  kernel.Define("STAGED_POSITIONS", positions.Staged(tile));
  const Dim tiles = positions.Tiles(gemm, tile);
  const int64_t most_groups = int64_t{tile.resident} * context.target.limits.compute_units;
  const Dim groups = std::min<Dim>(tiles, most_groups);
  kernel.Int("tap_chunks", a.shape.back() / kHalvesInChunk);
  kernel.Int("planes", positions.planes);
  kernel.Int("tiles", tiles);
  kernel.Int("groups", groups);
  kernel.Int("steps", ChannelSteps(gemm) * positions.axes[0].size);
  kernel.Divisor("pitch_w", positions.pitch_w);
  kernel.Divisor("pitch_h", positions.pitch_h);
  kernel.Divisor("column_tiles", CeilDiv(gemm.columns(), tile.n));
  kernel.Divisor("channel_steps", ChannelSteps(gemm));
  kernel.Launch(choice, groups, int64_t{tile.warps} * kWarpSize);
}

}  // namespace

std::optional<Estimate> BestHaloChoice(const EmitContext& context, const Gemm& gemm) {
  if (!RanksWgmma(context)) return std::nullopt;
  return FirstOf(Rank(context, gemm));
}

const GemmVariant kHaloGemm = {"tiled_halo", CompleteBy<Rank>, CandidatesBy<Rank>, Emit};

}  // namespace onnxcl::ops
