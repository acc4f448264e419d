#include "ops/cl/gemm/block_quantized.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "ops/cl/elementwise/map.h"
#include "ops/cl/gemm/block_weights.h"
#include "ops/cl/gemm/default_blocks.h"
#include "ops/cl/gemm/few_rows.h"
#include "ops/cl/gemm/tile_choice.h"
#include "ops/cl/gemm/tiled.h"
#include "ops/cl/images.h"
#include "ops/cl/nvidia/tensor_cores.h"
#include "ops/cl/operators.h"

namespace onnxcl::ops {
namespace {

constexpr int kPanel = BlockWeights::kPanel;
constexpr TileForm kTileForms[] = {TileForm::kFma, TileForm::kMma, TileForm::kWgmma};
// With more rows, the rows fill the device by themselves.
constexpr int64_t kMostSlicedRows = 32;

Choice PackedDefaults(const EmitContext& context, const Gemm& gemm) {
  const int64_t rows = SizeOrLarge(gemm.rows());
  const FewRowsPolicy& policy = context.policy().few_rows;
  const int most_rows =
      gemm.numerics.is_half() ? policy.most_half_block_rows : policy.most_block_rows;
  const int m0 = static_cast<int>(std::clamp<int64_t>(rows, 1, most_rows));
  if (!context.policy().items_cooperate) {
    return {kBlockPackedVariant,
            {{"m0", m0}, {"n0", kPanel}, {"group", 1}, {"slices", 1}, {"image", 0}}};
  }
  constexpr int kColumns = 4;
  constexpr int64_t kFewestChannelsOfSlice = 32;
  const int group = context.GroupSize(context.policy().gemm.group_size);
  // A group covers at least a panel's width.
  const int64_t most = rows > kMostSlicedRows ? 1 : std::max(group * kColumns / kPanel, 1);
  const auto slices = static_cast<int>(std::bit_floor(static_cast<uint64_t>(
      std::clamp<int64_t>(SizeOrLarge(gemm.channels()) / kFewestChannelsOfSlice, 1, most))));
  return {kBlockPackedVariant,
          {{"m0", m0},
           {"n0", kColumns},
           {"group", group},
           {"slices", slices},
           {"image", PrefersImages(context) ? 1 : 0}}};
}

std::optional<Choice> CompletePacked(const EmitContext& context, const Gemm& gemm,
                                     const Choice& given) {
  Choice defaults = PackedDefaults(context, gemm);
  if (given.parameters.contains("slices")) {
    defaults.parameters["group"] = std::max(defaults["group"], given["slices"]);
  }
  const std::optional<Choice> choice = Overridden(defaults, given);
  if (!choice) return std::nullopt;
  const Blocks blocks = {(*choice)["m0"], (*choice)["n0"], 1};
  const bool legal = blocks.m0 >= 1 && blocks.m0 <= 8 && IsOneOf(blocks.n0, {2, 4, 8, 16}) &&
                     AllowsSlices(context, *choice, blocks);
  return legal ? choice : std::nullopt;
}

std::optional<TileForm> FormOf(const Choice& choice) {
  const auto* form = std::ranges::find(kTileForms, choice.variant, VariantName);
  return form == std::end(kTileForms) ? std::nullopt : std::optional(*form);
}

// Tiles of floats for wgmma are rounded by other work-items than those that would expand them.
bool ExpandsInTiles(const Gemm& gemm, TileForm form) {
  const bool is_half = gemm.a.dtype == DType::kFloat16;
  return HasWholeSteps(gemm.matmul->node) &&
         (form == TileForm::kMma || is_half == (form == TileForm::kWgmma));
}

std::optional<Choice> Complete(const EmitContext& context, const Gemm& gemm, const Choice& given) {
  if (given.variant == kBlockExpandedVariant) return Overridden({kBlockExpandedVariant}, given);
  if (given.variant == kBlockPackedVariant) return CompletePacked(context, gemm, given);
  const std::optional<TileForm> form = FormOf(given);
  if (form && ExpandsInTiles(gemm, *form)) return CompleteTiled(*form, context, gemm, given);
  return given.variant == kFewRowsGemm.name ? kFewRowsGemm.complete(context, gemm, given)
                                            : std::nullopt;
}

std::vector<Choice> Candidates(const EmitContext& context, const Gemm& gemm) {
  std::vector<Choice> tried = kFewRowsGemm.candidates(context, gemm);
  tried.push_back({kBlockExpandedVariant});
  for (const int n0 : {4, 8, 16}) {
    for (const int slices : {1, 8, 32}) {
      if (!context.policy().items_cooperate && (slices > 1 || n0 < 8)) continue;
      tried.push_back({kBlockPackedVariant, {{"n0", n0}, {"slices", slices}}});
    }
  }
  if (context.policy().image_reads != Use::kNever) {
    for (const int image : {0, 1}) tried.push_back({kBlockPackedVariant, {{"image", image}}});
  }
  for (const int m0 : {2, 4, 6, 8}) {
    if (m0 <= SizeOrLarge(gemm.rows())) tried.push_back({kBlockPackedVariant, {{"m0", m0}}});
  }
  for (const TileForm form : kTileForms) {
    if (PrefersFewRows(context, gemm)) break;
    std::ranges::move(TiledCandidates(form, context, gemm), std::back_inserter(tried));
  }
  std::vector<Choice> legal;
  for (const Choice& partial : tried) {
    const std::optional<Choice> choice = Complete(context, gemm, partial);
    if (choice && std::ranges::count(legal, *choice) == 0) legal.push_back(*choice);
  }
  return legal;
}

Choice Preferred(const EmitContext& context, const Gemm& gemm) {
  std::vector<Choice> wishes;
  if (PrefersFewRows(context, gemm)) wishes.push_back({kFewRowsGemm.name});
  if (wishes.empty() && context.policy().gemm.tiled == Use::kByDefault) {
    if (const std::optional<Estimate> best = BestTiledChoice(context, gemm))
      wishes.push_back(best->choice);
    if (gemm.numerics.is_tf32() && HasTensorCores(context)) {
      wishes.push_back({VariantName(TileForm::kMma)});
    }
  }
  wishes.push_back({kBlockPackedVariant});
  for (const Choice& wish : wishes) {
    if (const std::optional<Choice> choice = Complete(context, gemm, wish)) return *choice;
  }
  return {kBlockExpandedVariant};
}

void EmitPacked(const EmitContext& context, const Gemm& gemm, const BlockWeights& weights,
                const Choice& choice) {
  constexpr int kRun = 4;
  const int n0 = choice["n0"];
  const int64_t step_words =
      std::gcd(weights.block_words(), ir::kLongestHalfSum / weights.per_word());
  const bool has_tail =
      weights.block % weights.per_word() != 0 || !gemm.channels().IsMultipleOf(weights.block);
  Kernel kernel = context.NewKernel("gemm/block_quantized");
  weights.DefineLevels(kernel);
  kernel.Define("M0", choice["m0"]);
  kernel.Define("N0", n0);
  kernel.Define("SLICES", choice["slices"]);
  kernel.Define("HAS_TAIL", has_tail ? 1 : 0);
  kernel.Define("MULTIPLIES_HALVES", gemm.numerics.is_half() ? 1 : 0);
  kernel.DefineType("FACTOR", gemm.a.dtype, n0, gemm.numerics);
  kernel.Input("scales", weights.scales);
  if (weights.zeros) kernel.Input("zeros", *weights.zeros);
  const int last = gemm.a.rank() - 1;
  const std::vector<Axes> by_rows = {planner::AxisRange(0, last), {last}};
  kernel.Load("load_a", Formula::Of(gemm.a),
              {gemm.a.shape, by_rows, kRun, !has_tail, gemm.numerics.is_half()});
  AddWords(context, kernel, "load_words", weights.words, n0, choice, gemm.output);
  kernel.Store("store", gemm.epilogue, gemm.output,
               {gemm.output.shape, by_rows, n0, gemm.columns().IsMultipleOf(n0)});
  const Dim row_blocks = CeilDiv(gemm.rows(), choice["m0"]);
  kernel.Int("rows", gemm.rows());
  kernel.Int("columns", gemm.columns());
  kernel.Int("channels", gemm.channels());
  kernel.Int("block_size", weights.block);
  kernel.Int("step_words", step_words);
  kernel.Int("word_runs", weights.per_word() / kRun);
  kernel.Int("blocks", weights.scales.shape[1]);
  kernel.Divisor("block_steps", weights.block_words() / step_words);
  kernel.Divisor("row_blocks", row_blocks);
  kernel.set_flops(gemm.rows() * gemm.columns() * gemm.channels() * 2);
  const int group_columns = n0 * (choice["group"] / choice["slices"]);
  kernel.Launch(choice, row_blocks * CeilDiv(gemm.columns(), group_columns), choice["group"]);
}

void EmitExpanded(const EmitContext& context, Gemm gemm, const BlockWeights& weights,
                  const Choice& choice) {
  // Tensor cores read b with its channels contiguous, and plain arithmetic with its columns.
  const int inner = gemm.a.dtype == DType::kFloat16 || gemm.numerics.is_tf32() ? 0 : 1;
  const Shape shape = gemm.b.shape;
  gemm.matmul = nullptr;
  gemm.b = context.plan.Temporary(gemm.a.dtype, shape, {1 - inner, inner}, false);
  const int width = context.VectorWidth(shape[inner], Bits(gemm.a.dtype));
  Kernel kernel = context.NewKernel("elementwise/map");
  kernel.Define("WIDTH", width);
  kernel.Define("ONE_ROW", 0);
  kernel.Define("TRANSPOSES", 0);
  kernel.Define("SIDE_RESULTS", 0);
  kernel.Int("length", shape[inner]);
  kernel.Divisor("row_vectors", CeilDiv(shape[inner], width));
  kernel.Store("store", weights.Dequantized(), gemm.b,
               {shape, {{1 - inner}, {inner}}, width, shape[inner].IsMultipleOf(width)});
  context.LaunchItems(kernel, choice, shape[1 - inner] * CeilDiv(shape[inner], width));
  // Kept, the expanded weights would undo the saving of memory.
  context.plan.KeepLastLaunchInEveryRun();
  EmitGemm(context, std::move(gemm));
}

}  // namespace

void EmitBlockQuantizedGemm(const EmitContext& context, Gemm gemm) {
  if (gemm.a.dtype != DType::kFloat16 && gemm.a.dtype != DType::kFloat32) {
    gemm.a = Pack(context, gemm.a, DType::kFloat32, gemm.a.shape);
  }
  const Site& site = *gemm.matmul;
  const auto key = [&] {
    return ProblemKey(absl::StrCat("block_product,", Name(gemm.a.dtype), ",", Bits(gemm.b.dtype),
                                   ",", BlockOf(site.node), ",",
                                   KeySizes({gemm.rows(), gemm.columns(), gemm.channels()})),
                      absl::StrCat("tf32=", gemm.numerics.is_tf32() ? 1 : 0,
                                   ",trans_a=", LeftIsTransposed(gemm) ? 1 : 0));
  };
  const Choice choice =
      context.Choose({key, Preferred(context, gemm), [&] { return Candidates(context, gemm); },
                      [&](const Choice& given) { return Complete(context, gemm, given); }});
  if (choice.variant == kFewRowsGemm.name) return kFewRowsGemm.emit(context, gemm, choice);
  EmitClaimed(context, site);
  const BlockWeights weights(context, site);
  if (const auto form = FormOf(choice)) return EmitTiled(*form, context, gemm, choice, &weights);
  if (choice.variant == kBlockPackedVariant) return EmitPacked(context, gemm, weights, choice);
  EmitExpanded(context, std::move(gemm), weights, choice);
}

}  // namespace onnxcl::ops
