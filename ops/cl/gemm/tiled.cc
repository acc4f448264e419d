#include "ops/cl/gemm/tiled.h"

#include <algorithm>

#include "ops/cl/elementwise/map.h"
#include "ops/cl/gemm/dot.h"
#include "ops/cl/gemm/left_operand.h"
#include "ops/cl/gemm/tile_choice.h"
#include "ops/cl/gemm/variant.h"
#include "ops/cl/nvidia/ptx.h"
#include "ops/cl/nvidia/tensor_cores.h"

namespace onnxcl::ops {
namespace {

// With more row tiles and more multiplications than these for each compute unit, a layer runs long
// enough to deserve its own program.
constexpr int64_t kTallRowTiles = 4;
constexpr int64_t kBriefProducts = 1 << 20;
constexpr int kSmallTileSums = 64 * 64;
// 16 KB, which the first-level cache keeps beside the tiles.
constexpr int64_t kFewWeightChunks = 1024;
// Half a cache line.
constexpr int64_t kShortRunChunks = 4;
constexpr int kNarrowTile = 32;
// Of one work-item. So many do not fit a chain's registers, and are slow to pass through local
// memory.
constexpr int kManySums = 64;
// Of one work-item, in four registers each.
constexpr int kMostHeldPieces = 8;
// One pass over the banks of local memory.
constexpr int kTileAlignment = 128;

// A copy of b in words, [batch..., taps..., words of channels, columns], in whole chunks both ways.
Operand InWords(const EmitContext& context, const Gemm& gemm) {
  const int per_word = 32 / Bits(gemm.b.dtype);
  Operand b = gemm.b;
  for (int axis = 0; axis < gemm.batch_rank; ++axis) {
    if (Same(b.strides[axis], 0)) b.shape[axis] = 1;
  }
  std::vector<ir::Expr> at = ir::Coordinates(b.rank());
  ir::Expr& channel = at.end()[-2];
  channel = channel * per_word + ir::Coordinate(b.rank());
  Formula formula;
  formula.expr = ir::Select(channel < ir::Size(gemm.channels()), formula.Fetch(b, at), 0);
  Shape shape = b.shape;
  shape.end()[-2] = RoundUp(CeilDiv(gemm.channels(), per_word), 4);
  shape.back() = RoundUp(gemm.columns(), 4);
  Shape with_lanes = shape;
  with_lanes.emplace_back(per_word);
  Operand words = Materialize(context, formula, b.dtype, with_lanes);
  words.dtype = DType::kUInt32;
  words.shape = shape;
  words.strides = planner::DenseStrides(shape, planner::AxisRange(0, b.rank()));
  std::copy_n(gemm.b.shape.begin(), gemm.batch_rank, shape.begin());
  return planner::Broadcasted(words, shape);
}

// The tiled kernel flips no bits, and so can use only instructions that take both signs.
void DefineWholeDot(const EmitContext& context, Kernel& kernel, const Gemm& gemm) {
  const int dot = PreferredDot(context, gemm);
  DefineDot(context, kernel, gemm.a.dtype, gemm.b.dtype,
            FlipsRight(dot, gemm.a.dtype, gemm.b.dtype) ? kPlain : dot);
}

bool Widens(TileForm form, const Gemm& gemm) { return TileBits(form, gemm) > Bits(gemm.a.dtype); }

bool HoldsPieces(TileForm form, const EmitContext& context, const Gemm& gemm,
                 const Choice& choice) {
  const int threads = kWarpSize * choice["warps_m"] * choice["warps_n"];
  return form == TileForm::kFma && IsFloat(gemm.b.dtype) &&
         !context.policy().gemm.copies_asynchronously &&
         (choice["m"] + choice["n"]) * choice["chunks"] <= kMostHeldPieces * threads;
}

// What a work-item copies at once. Halves that need no padding for fours come in fours.
int PieceBits(TileForm form, const Gemm& gemm) {
  return Widens(form, gemm) && !RoundUp(gemm.channels(), 4).IsMultipleOf(8) ? 64 : 128;
}

// The columns that a work-item stores at once.
int StoreWidth(TileForm form, const Gemm& gemm, const Choice& choice, bool has_levels) {
  const bool has_eights = Widens(form, gemm) && PieceBits(form, gemm) == 128 && !has_levels &&
                          choice["n"] / choice["warps_n"] >= 64 && gemm.columns().IsMultipleOf(8);
  return form != TileForm::kFma || has_eights ? 8 : 4;
}

int GroupSizeOf(const Tile& tile) { return kWarpSize * tile.warps_m * tile.warps_n; }
int SumsOfItem(const Tile& tile) { return tile.m * tile.n / GroupSizeOf(tile); }

// Whether the sums fit where the stages were.
bool CanStageResults(const Tile& tile) {
  return int64_t{4} * tile.m * (tile.n + 4) <= tile.local_bytes();
}

// See include/gemm/tile_results.cl.
int UnrolledResults(const Gemm& gemm, const Tile& tile, int width, bool turns) {
  const bool is_long =
      std::ranges::any_of(ir::PostOrder(gemm.epilogue.expr), [](const ir::ExprNode* part) {
        return part->op >= ir::ExprOp::kExp && part->op <= ir::ExprOp::kErf;
      });
  if (is_long && SumsOfItem(tile) > width && SumsOfItem(tile) < kManySums && CanStageResults(tile))
    return 1;
  return turns ? 4 : 0;
}

bool TurnsRight(const Gemm& gemm, const Tile& tile) {
  return tile.form == TileForm::kWgmma && IsRowMajorRight(gemm) && CanStageResults(tile) &&
         tile.chunks == 8 && tile.n % 64 == 0;
}

void AddLevels(Kernel& kernel, const BlockWeights& weights) {
  weights.DefineLevels(kernel);
  kernel.Define("BLOCK_STEPS", weights.block / BlockWeights::kStep);
  kernel.Input("words", weights.words);
  kernel.Input("scales", weights.scales);
  if (weights.zeros) kernel.Input("zeros", *weights.zeros);
  kernel.Int("column_words", weights.words.shape[1]);
  kernel.Int("blocks", weights.scales.shape[1]);
}

// Gives the number of work-groups.
Dim AddSplits(const EmitContext& context, Kernel& kernel, const Gemm& gemm, Choice& choice,
              Dim tiles, Dim steps, bool shares_program) {
  const bool splits_tail = choice.parameters.contains(kTailSplits);
  const int64_t units = context.target.limits.compute_units;
  const Dim whole_tiles = splits_tail ? tiles / units * units : 0;
  if (choice["splits"] > 1 && tiles > planner::kCounterCount) choice.parameters["splits"] = 1;
  const int splits = choice[splits_tail ? kTailSplits : "splits"];
  kernel.Int("split_steps", CeilDiv(steps, splits));
  kernel.Define("SPLITS_DEPTH", splits > 1 || shares_program ? 1 : 0);
  kernel.Define("SPLITS_TAIL", splits_tail ? 1 : 0);
  if (splits == 1 && !shares_program) return tiles;
  if (splits_tail) kernel.Int("whole_tiles", whole_tiles);
  kernel.Divisor("splits", splits);
  kernel.Output("counters", splits > 1 ? context.plan.Counters() : Operand{.dtype = DType::kInt32});
  const Shape partials = {tiles - whole_tiles, splits, choice["m"], choice["n"]};
  kernel.Output("partials", splits > 1 ? context.plan.Temporary(gemm.sum_type(), partials)
                                       : Operand{.dtype = gemm.sum_type()});
  return whole_tiles + (tiles - whole_tiles) * splits;
}

template <TileForm form>
std::optional<Choice> Complete(const EmitContext& context, const Gemm& gemm, const Choice& given) {
  return CompleteTiled(form, context, gemm, given);
}

template <TileForm form>
std::vector<Choice> Candidates(const EmitContext& context, const Gemm& gemm) {
  return TiledCandidates(form, context, gemm);
}

template <TileForm form>
void Emit(const EmitContext& context, const Gemm& gemm, const Choice& choice) {
  EmitTiled(form, context, gemm, choice);
}

// Beside tensor cores that can double a step's time, which only a small layer repays.
template <TileForm form>
bool SumsRows(const Choice& choice) {
  return form == TileForm::kFma || choice["m"] * choice["n"] <= kSmallTileSums;
}

template <TileForm form>
constexpr GemmVariant Variant(const char* name) {
  return {name, Complete<form>, Candidates<form>, Emit<form>, SumsRows<form>};
}

}  // namespace

bool IsRowMajorRight(const Gemm& gemm) {
  return gemm.b.dtype == DType::kFloat16 && !gemm.b.is_constant && !gemm.window &&
         gemm.columns().IsMultipleOf(8) && planner::IsAlignedAlong(gemm.b, gemm.b.rank() - 1, 8);
}

void AddTurnedRight(Kernel& kernel, const Gemm& gemm) {
  AddRightOperand(kernel, gemm.b, gemm.batch_rank);
  kernel.Int("b_pitch", gemm.b.strides.end()[-2]);
  kernel.Int("channels", gemm.channels());
}

void AddTileWeights(const EmitContext& context, Kernel& kernel, const Gemm& gemm, TileForm form) {
  const int batch_rank = gemm.batch_rank;
  const int rank = gemm.b.rank();
  const bool has_taps = rank - batch_rank > 2;
  Axes order = planner::AxisRange(0, rank);
  if (form != TileForm::kFma) std::rotate(order.begin() + batch_rank, order.end() - 1, order.end());
  const Operand b = form == TileForm::kFma && TileBits(form, gemm) < 32
                        ? InWords(context, gemm)
                        : InChunks(context, planner::Transposed(gemm.b, order),
                                   form == TileForm::kFma ? rank - 2 : rank - 1, batch_rank,
                                   has_taps, PieceBits(form, gemm));
  AddRightOperand(kernel, b, batch_rank);
  kernel.Int("b_pitch", b.strides[form == TileForm::kFma ? rank - 2 : batch_rank]);
}

void DefineTile(const EmitContext& context, Kernel& kernel, const Tile& tile,
                const TileElements& elements) {
  kernel.Define("FORM", static_cast<int>(tile.form));
  kernel.Define("TILE_M", tile.m);
  kernel.Define("TILE_N", tile.n);
  kernel.Define("WARPS_M", tile.warps_m);
  kernel.Define("WARPS_N", tile.warps_n);
  kernel.Define("CHUNKS", tile.chunks);
  kernel.Define("STAGES", tile.stages);
  kernel.Define("ELEMENT_BYTES", elements.bits / 8);
  kernel.Define("WIDTH", elements.width);
  kernel.Define("B_IS_TURNED", elements.b_is_turned ? 1 : 0);
  kernel.Define("TILE_ALIGNMENT", tile.form == TileForm::kWgmma
                                      ? EnableWgmma(context, kernel, kTileAlignment)
                                      : kTileAlignment);
  const auto& chains = context.policy().chains;
  const bool suits_chains =
      chains && SumsOfItem(tile) < kManySums && tile.local_bytes() <= chains->local_bytes;
  kernel.set_outgrows_chains(!suits_chains);
  // Kernels with different limits cannot be built together, and a chain has its own.
  if (suits_chains && tile.m * tile.n <= kSmallTileSums) return;
  LimitRegisters(context, kernel, GroupSizeOf(tile), tile.resident);
}

void EmitTiled(TileForm form, const EmitContext& context, const Gemm& gemm, Choice choice,
               const BlockWeights* levels) {
  const Operand a =
      InChunks(context, gemm.a, gemm.a.rank() - 1, gemm.batch_rank, false, PieceBits(form, gemm));
  const Dim row_tiles = CeilDiv(gemm.rows(), choice["m"]);
  const Dim column_tiles = CeilDiv(gemm.columns(), choice["n"]);
  const int64_t units = context.target.limits.compute_units;
  const bool is_tall = row_tiles.hint() > kTallRowTiles * units;
  const bool is_brief = (gemm.batches() * gemm.rows() * gemm.channels() * column_tiles).hint() *
                            gemm.taps() * choice["n"] <=
                        kBriefProducts * units;
  // Small layers come in many kinds, and take longer to build than thousands of runs.
  const bool shares_program =
      context.policy().most_items_in_shared_program > 0 && (!is_tall || is_brief) &&
      choice["m"] * choice["n"] <= kSmallTileSums && !gemm.output.is_constant;
  // Apart, the smallest take as long as their launch, even with a window's arithmetic.
  const Sharing sharing = !shares_program ? Sharing::kNone
                          : choice["m"] <= kNarrowTile && is_brief && gemm.b_zero.expr.empty()
                              ? Sharing::kWithWindows
                              : Sharing::kWithItsKind;
  const int width = StoreWidth(form, gemm, choice, levels != nullptr);
  Kernel kernel =
      GemmKernel(context, "gemm/tiled", gemm, a, choice["indirect"] != 0, width, sharing);
  kernel.Define("HAS_LEVELS", levels != nullptr ? 1 : 0);
  const int tile_bits = TileBits(form, gemm);
  const bool widens = Widens(form, gemm);
  const bool holds = widens || HoldsPieces(form, context, gemm, choice);
  const Tile tile = {form,
                     choice["m"],
                     choice["n"],
                     choice["warps_m"],
                     choice["warps_n"],
                     choice["chunks"],
                     holds ? 2 : choice["stages"],
                     choice["resident"]};
  const bool turns = levels == nullptr && TurnsRight(gemm, tile);
  if (levels != nullptr) {
    AddLevels(kernel, *levels);
  } else {
    turns ? AddTurnedRight(kernel, gemm) : AddTileWeights(context, kernel, gemm, form);
    if (!gemm.padding) kernel.ReadsEarly("b");
  }
  DefineTile(context, kernel, tile, {tile_bits, width, turns});
  kernel.Define("HOLDS_PIECES", holds ? 1 : 0);
  kernel.Define("WIDENS", widens ? 1 : 0);
  kernel.Define("PIECE_CHUNKS", widens ? PieceBits(form, gemm) / 64 : 1);
  // Columns past the edge may be stored where they repeat the last vector's.
  const bool stores_repeats = shares_program && levels == nullptr && !widens;
  kernel.ForEnding([&] {
    kernel.Define("UNROLLED_RESULTS", UnrolledResults(gemm, tile, width, turns));
    kernel.Define("HAS_RAGGED_COLUMNS",
                  stores_repeats || gemm.columns().IsMultipleOf(choice["n"]) ? 0 : 1);
  });
  kernel.set_joins_family(choice["m"] * choice["n"] <= kSmallTileSums);
  kernel.Define("MULTIPLIES_IN_FLIGHT", form == TileForm::kWgmma && choice["stages"] > 3 ? 1 : 0);
  if (form == TileForm::kFma) {
    kernel.Define("UNROLLED_CHUNKS", choice["unroll"]);
    kernel.Define("USES_HALF_ARITHMETIC", tile_bits == 16 ? 1 : 0);
  } else {
    DefineTensorCoreTypes(kernel, a.dtype, levels != nullptr ? a.dtype : gemm.b.dtype, turns);
  }
  if (tile_bits == 8 && (form == TileForm::kFma || !gemm.b_zero.expr.empty())) {
    DefineWholeDot(context, kernel, gemm);
  }
  kernel.Define("HAS_PADDING_VALUE", gemm.padding ? 1 : 0);
  if (gemm.padding) kernel.Input("padding", *gemm.padding);

  const Dim tap_chunks = a.shape.back() / (128 / tile_bits);
  // Short runs leave the rest of each cache line to the next rows. A narrow tile does little with
  // each run, so that reading it again for every tap would take longer than the products.
  const bool rereads = !shares_program && gemm.window &&
                       (choice["n"] <= kNarrowTile || tap_chunks.hint() < kShortRunChunks);
  kernel.Define("A_CACHE", rereads ? "CACHED" : "UNCACHED");
  // Every multiprocessor would queue for the same few lines of the second level.
  const bool has_few_weights =
      (tap_chunks * gemm.taps() * gemm.columns()).hint() <= kFewWeightChunks;
  kernel.Define("B_CACHE", is_tall && !shares_program && has_few_weights ? "CACHED" : "UNCACHED");
  const Dim steps = CeilDiv(tap_chunks * gemm.taps(), choice["chunks"]);
  const Dim tiles = gemm.batches() * row_tiles * column_tiles;
  kernel.Divisor("tap_chunks", tap_chunks);
  kernel.Int("depth_chunks", tap_chunks * gemm.taps());
  kernel.Define("WHOLE_STEPS",
                !shares_program && (tap_chunks * gemm.taps()).IsMultipleOf(choice["chunks"]));
  kernel.Divisor("row_tiles", row_tiles);
  kernel.Divisor("column_tiles", column_tiles);
  const Dim groups = AddSplits(context, kernel, gemm, choice, tiles, steps, shares_program);
  kernel.Launch(choice, groups, GroupSizeOf(tile));
}

const GemmVariant kTiledFmaGemm = Variant<TileForm::kFma>("tiled_fma");
const GemmVariant kTiledMmaGemm = Variant<TileForm::kMma>("tiled_mma");
const GemmVariant kTiledWgmmaGemm = Variant<TileForm::kWgmma>("tiled_wgmma");

}  // namespace onnxcl::ops
