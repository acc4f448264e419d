#include <algorithm>

#include "ops/cl/map.h"
#include "ops/cl/product_variant.h"
#include "ops/cl/tensor_cores.h"
#include "ops/cl/tile_choice.h"

namespace onnxcl::ops {
namespace {

// Plain arithmetic reads b with its columns contiguous; tensor cores read it with K contiguous.
void AddWeights(const Context& context, Kernel& kernel, const MatrixProduct& product,
                TileForm form) {
  const int batch_rank = product.batch_rank;
  const int rank = product.b.rank();
  const bool has_taps = rank - batch_rank > 2;
  Axes order = planner::AxisRange(0, rank);
  if (form != TileForm::kFma) std::rotate(order.begin() + batch_rank, order.end() - 1, order.end());
  const Operand b = InChunks(context, planner::Transposed(product.b, order),
                             form == TileForm::kFma ? rank - 2 : rank - 1, batch_rank, has_taps);
  AddRightOperand(kernel, b, batch_rank);
  kernel.Int("b_pitch", b.strides[form == TileForm::kFma ? rank - 2 : batch_rank]);
}

template <TileForm form>
std::optional<Choice> Complete(const Context& context, const MatrixProduct& product,
                               const Choice& given) {
  return CompleteTiled(form, context, product, given);
}

template <TileForm form>
std::vector<Choice> Candidates(const Context& context, const MatrixProduct& product) {
  return TiledCandidates(form, context, product);
}

void EmitTiled(TileForm form, const Context& context, const MatrixProduct& product, Choice choice) {
  const Operand a = InChunks(context, product.a, product.a.rank() - 1, product.batch_rank, false);
  const Dim row_tiles = CeilDiv(product.rows(), choice["m"]);
  const bool is_tall = row_tiles.hint() > 4 * context.target.limits.compute_units;
  // Small layers come in many kinds, and take longer to build than thousands of runs.
  const bool is_general = context.target.family == Family::kNvidia && !is_tall &&
                          choice["m"] * choice["n"] <= 64 * 64 && !product.output.is_constant;
  Kernel kernel = ProductKernel(context, "product_tiled", product, a, choice["indirect"] != 0,
                                form == TileForm::kFma ? 4 : 8, is_general);
  AddWeights(context, kernel, product, form);
  kernel.Define("FORM", static_cast<int>(form));
  kernel.Define("ELEMENT_BYTES", Bits(a.dtype) / 8);
  kernel.Define("TILE_M", choice["m"]);
  kernel.Define("TILE_N", choice["n"]);
  kernel.Define("WARPS_M", choice["warps_m"]);
  kernel.Define("WARPS_N", choice["warps_n"]);
  kernel.Define("CHUNKS", choice["chunks"]);
  kernel.Define("STAGES", choice["stages"]);
  kernel.Define("HAS_RAGGED_COLUMNS",
                is_general || product.columns().IsMultipleOf(choice["n"]) ? 0 : 1);
  const bool is_wgmma = form == TileForm::kWgmma;
  kernel.Define("MULTIPLIES_IN_FLIGHT", is_wgmma && choice["stages"] > 3 ? 1 : 0);
  kernel.Define("TILE_ALIGNMENT", is_wgmma && context.code.ptx ? 1024 : 128);
  if (form == TileForm::kFma) {
    kernel.Define("UNROLLED_CHUNKS", choice["unroll"]);
  } else {
    DefineTensorCoreTypes(kernel, a.dtype, product.b.dtype);
    if (is_wgmma && context.code.ptx) kernel.set_binary_editor(EnableWgmma);
  }
  kernel.Define("HAS_PADDING_VALUE", product.padding ? 1 : 0);
  if (product.padding) kernel.Input("padding", *product.padding);

  const Dim tap_chunks = a.shape.back() / (128 / Bits(a.dtype));
  // Short runs leave the rest of each cache line to the next rows.
  kernel.Define("A_CACHE",
                !is_general && product.window && tap_chunks.hint() < 4 ? "CACHED" : "UNCACHED");
  // Every multiprocessor would queue for the same few lines of the second level.
  const bool has_few_weights = (tap_chunks * product.taps() * product.columns()).hint() <= 1024;
  kernel.Define("B_CACHE", is_tall && has_few_weights ? "CACHED" : "UNCACHED");
  const Dim steps = CeilDiv(tap_chunks * product.taps(), choice["chunks"]);
  const Dim column_tiles = CeilDiv(product.columns(), choice["n"]);
  const Dim tiles = product.batches() * row_tiles * column_tiles;
  if (choice["splits"] > 1 && tiles > planner::kCounterCount) choice.parameters["splits"] = 1;
  const int splits = choice["splits"];
  kernel.Divisor("tap_chunks", tap_chunks);
  kernel.Int("depth_chunks", tap_chunks * product.taps());
  kernel.Int("split_steps", CeilDiv(steps, splits));
  kernel.Divisor("row_tiles", row_tiles);
  kernel.Divisor("column_tiles", column_tiles);
  kernel.Define("SPLITS_DEPTH", splits > 1 || is_general ? 1 : 0);
  if (splits > 1 || is_general) {
    kernel.Divisor("splits", splits);
    kernel.Output("counters",
                  splits > 1 ? context.plan.Counters() : Operand{.dtype = DType::kInt32});
    kernel.Output("partials",
                  splits > 1 ? context.plan.Temporary(product.sum_type(),
                                                      {tiles, splits, choice["m"], choice["n"]})
                             : Operand{.dtype = product.sum_type()});
  }
  const int threads = 32 * choice["warps_m"] * choice["warps_n"];
  if (context.code.ptx)
    kernel.set_register_limit(std::min(65536 / (threads * choice["resident"]) / 8 * 8, 255));
  kernel.Launch(choice, tiles * splits, threads);
}

template <TileForm form>
void Emit(const Context& context, const MatrixProduct& product, const Choice& choice) {
  EmitTiled(form, context, product, choice);
}

template <TileForm form>
constexpr ProductVariant Variant(const char* name) {
  return {name, Complete<form>, Candidates<form>, Emit<form>};
}

}  // namespace

const ProductVariant kTiledFmaProduct = Variant<TileForm::kFma>("tiled_fma");
const ProductVariant kTiledMmaProduct = Variant<TileForm::kMma>("tiled_mma");
const ProductVariant kTiledWgmmaProduct = Variant<TileForm::kWgmma>("tiled_wgmma");

}  // namespace onnxcl::ops
