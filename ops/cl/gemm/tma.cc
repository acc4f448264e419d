// Large dense products whose tiles Hopper's copy engine fetches. See gemm/tma.cl.

#include "ops/cl/gemm/tma.h"

#include <algorithm>
#include <utility>

#include "ops/cl/elementwise/map.h"
#include "ops/cl/gemm/left_operand.h"
#include "ops/cl/gemm/tiled.h"
#include "ops/cl/nvidia/ptx.h"
#include "ops/cl/nvidia/tensor_cores.h"
#include "ops/codegen/index_space.h"

namespace onnxcl::ops {
namespace {

using enum TileForm;

constexpr int kChunks = 8;
constexpr int kSumsWidth = 8;
constexpr int kTileRows = 128;
constexpr int kWarps = 8;
// The engine takes columns in blocks of this many, or of 64 from a row-major b.
constexpr int kColumnBlock = 32;
constexpr int64_t kDescriptionBytes = 128;
// What a warp's results take on their way from a turned tile.
constexpr int64_t kPatchBytes = 2560;
// Smaller products are quicker in a chain.
constexpr int64_t kFewestProducts = 750'000'000;

// The tiles that run together come from so many columns, and so share most of their operands.
constexpr int kBandColumns[] = {8, 7, 6, 5, 4};

struct TmaTile {
  int n;
  int stages;
  // As measured on an H200, in the units of TileCost: a step, and a tile's stores.
  int step_cost;
  int tile_cost;

  Tile whole() const { return {kWgmma, kTileRows, n, kWarps, 1, kChunks, stages, 1}; }
};

constexpr TmaTile kTiles[] = {
    {96, 7, 172, 850},   {128, 6, 212, 1100}, {160, 5, 262, 1200},
    {192, 5, 312, 1400}, {256, 4, 412, 2000},
};
// To describe the matrices and fill the first stage.
constexpr int64_t kStartCost = 1230;

// The same product, with its rows counted in the order in which `a` holds them.
Gemm WithRowsAsStored(Gemm gemm) {
  const int rank = gemm.a.rank();
  const Shape rows(gemm.a.shape.begin() + gemm.batch_rank, gemm.a.shape.end() - 1);
  if (!SameShape(rows, planner::Pick(gemm.output.shape, gemm.row_axes))) return gemm;
  const Axes row_axes = std::exchange(gemm.row_axes, {});
  Axes order = planner::AxisRange(0, gemm.batch_rank);
  for (const int axis : planner::MemoryOrder(gemm.a)) {
    if (axis < gemm.batch_rank || axis == rank - 1) continue;
    order.push_back(axis);
    gemm.row_axes.push_back(row_axes[axis - gemm.batch_rank]);
  }
  order.push_back(rank - 1);
  gemm.a = planner::Transposed(gemm.a, order);
  return gemm;
}

// The distance between all neighbouring rows of `a`, if there is one.
std::optional<Dim> RowPitch(const Gemm& gemm, const Operand& a) {
  const std::vector<Run> runs =
      IndexSpace({}, &a, a.shape)
          .Merge(planner::AxisRange(gemm.batch_rank, a.rank() - gemm.batch_rank - 1));
  if (runs.size() != 1 || !(a.strides[runs[0].inner()] > 0)) return std::nullopt;
  return a.strides[runs[0].inner()];
}

bool Turns(const Gemm& gemm) { return IsRowMajorRight(gemm) && gemm.b.strides.end()[-2] > 0; }

bool IsPossible(const EmitContext& context, const Gemm& gemm) {
  const DType dtype = gemm.a.dtype;
  const bool has_type = dtype == DType::kFloat16 || Bits(dtype) == 8 ||
                        (dtype == DType::kFloat32 && gemm.numerics.is_tf32());
  return has_type && IsFloat(gemm.b.dtype) == IsFloat(dtype) && !gemm.window &&
         Same(gemm.batches(), 1) && gemm.rows() >= kTileRows && gemm.channels().is_constant() &&
         !Same(gemm.channels(), 0) &&
         (Turns(gemm) ||
          (gemm.columns().IsMultipleOf(kColumnBlock) && gemm.b.strides.back() > 0)) &&
         RowPitch(gemm, WithRowsAsStored(gemm).a) && AllowsCopyEngine(context);
}

Choice ToChoice(const TmaTile& tile) { return {kTmaGemm.name, {{"n", tile.n}}}; }

Dim TileCount(const Gemm& gemm, const TmaTile& tile) {
  return CeilDiv(gemm.rows(), kTileRows) * CeilDiv(gemm.columns(), tile.n);
}

Dim Steps(const Gemm& gemm) { return CeilDiv(gemm.channels() * Bits(gemm.a.dtype), kChunks * 128); }

int GroupSizeOf(const EmitContext& context) { return kWarpSize * (kWarps + CopyingWarps(context)); }

// Those that fit, quickest first.
std::vector<Estimate> Rank(const EmitContext& context, const Gemm& gemm) {
  std::vector<Estimate> estimates;
  if (!IsPossible(context, gemm) ||
      GroupSizeOf(context) > context.target.limits.max_work_group_size) {
    return estimates;
  }
  const bool turns = Turns(gemm);
  for (const TmaTile& tile : kTiles) {
    const int64_t bytes = tile.whole().local_bytes() + (turns ? kWarps * kPatchBytes : 0);
    if (!FitsLocalMemory(context, bytes) || (turns && tile.n % 64 != 0) || gemm.columns() < tile.n)
      continue;
    const Dim rounds = CeilDiv(TileCount(gemm, tile).hint(), context.target.limits.compute_units);
    const int64_t time = Steps(gemm).hint() * tile.step_cost + tile.tile_cost;
    estimates.push_back({ToChoice(tile), kStartCost + rounds.hint() * time});
  }
  std::ranges::stable_sort(estimates, {}, &Estimate::time);
  return estimates;
}

void Emit(const EmitContext& context, const Gemm& given, const Choice& choice) {
  const Gemm gemm = WithRowsAsStored(given);
  const TmaTile& tile = *std::ranges::find(kTiles, choice, ToChoice);
  const bool turns = Turns(gemm);
  const Operand a = InChunks(context, gemm.a, gemm.a.rank() - 1, gemm.batch_rank, false);
  // Each store of four lanes then fills whole memory sectors.
  const int store_width = Bits(gemm.output.dtype) >= 32 ? 4 : kSumsWidth;
  Kernel kernel = GemmKernel(context, "gemm/tma", gemm, a, /*indirect=*/false, store_width);
  turns ? AddTurnedRight(kernel, gemm) : AddTileWeights(context, kernel, gemm, kWgmma);
  DefineTile(context, kernel, tile.whole(), {Bits(a.dtype), kSumsWidth, turns});
  DefineTensorCoreTypes(kernel, a.dtype, gemm.b.dtype, turns);
  // The copying warp takes as many registers as four, one on each scheduler.
  LimitRegisters(context, kernel, kWarpSize * (kWarps + 4), 1);
  kernel.set_outgrows_chains(true);
  kernel.Define("STORE_WIDTH", store_width);
  kernel.Define("ELEMENT_CODE", CopyEngineCode(a.dtype));
  const Dim tiles = TileCount(gemm, tile);
  const int64_t units = context.target.limits.compute_units;
  // More would not end sooner, and take bandwidth and power from these.
  const Dim groups =
      tiles.is_constant() ? CeilDiv(tiles, CeilDiv(tiles, units)) : std::min<Dim>(tiles, units);
  const Dim column_tiles = CeilDiv(gemm.columns(), tile.n);
  const auto* band = std::ranges::find_if(
      kBandColumns, [&](int count) { return column_tiles.IsMultipleOf(count); });
  kernel.Int("a_pitch", RowPitch(gemm, a).value());
  kernel.Int("a_channels", a.shape.back());
  kernel.Int("steps", Steps(gemm));
  kernel.Int("tiles", tiles);
  kernel.Int("groups", groups);
  kernel.Divisor("row_tiles", CeilDiv(gemm.rows(), kTileRows));
  kernel.Divisor("band_columns", band != std::end(kBandColumns) ? *band : column_tiles);
  kernel.Output("descriptions",
                context.plan.Temporary(DType::kUInt8, {units, 2, kDescriptionBytes}));
  kernel.Launch(choice, groups, GroupSizeOf(context));
}

}  // namespace

std::optional<Estimate> BestTmaChoice(const EmitContext& context, const Gemm& gemm) {
  if (!RanksWgmma(context) ||
      (gemm.rows() * gemm.columns() * gemm.channels()).hint() < kFewestProducts) {
    return std::nullopt;
  }
  return FirstOf(Rank(context, gemm));
}

const GemmVariant kTmaGemm = {"tiled_tma", CompleteBy<Rank>, CandidatesBy<Rank>, Emit};

}  // namespace onnxcl::ops
