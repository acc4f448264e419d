#include "ops/cl/gemm/few_rows.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "ops/cl/elementwise/map.h"
#include "ops/cl/gemm/block_weights.h"
#include "ops/cl/gemm/neighbours.h"
#include "ops/cl/gemm/tile_choice.h"
#include "ops/cl/images.h"
#include "ops/cl/nvidia/ptx.h"
#include "ops/cl/nvidia/tensor_cores.h"
#include "ops/cl/operators.h"
#include "ops/cl/subgroups.h"

namespace onnxcl::ops {
namespace {

using planner::AxisRange;

constexpr char kName[] = "few_rows";
constexpr int kStep = BlockWeights::kStep;
constexpr int kPanel = BlockWeights::kPanel;
// The work-items across a panel.
constexpr int kQuads = 4;
constexpr int64_t kMostRows = 8;
// Shorter sums are not worth sharing between work-items.
constexpr int64_t kFewestChannels = 64;
// Smaller float products take as long as a launch with any kernel.
constexpr int64_t kFewestFloatWeights = 1 << 18;

int FloorToPowerOfTwo(int64_t x) {
  return static_cast<int>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(x, 1))));
}

bool IsQuantized(const ir::Node& matmul) {
  return matmul.As<ir::MatMulOp>()->form == ir::MatMulOp::Form::kBlockQuantized;
}

Dim RowsOf(const ir::Node& matmul) {
  return Product(Span<Dim>(matmul.shape).first(matmul.rank() - 1));
}

// Of a MatMul that Suits.
struct Sizes {
  explicit Sizes(const ir::Node& matmul)
      : columns(matmul.shape.back().hint()),
        rows(RowsOf(matmul)),
        steps(matmul.inputs[0]->shape.back().hint() / kStep),
        bits(Bits(matmul.inputs[1]->dtype)) {}

  int64_t columns;
  Dim rows;
  int64_t steps;
  int bits;
};

bool Suits(const ir::Node& matmul) {
  const ir::Node& a = *matmul.inputs[0];
  const ir::Node& b = *matmul.inputs[1];
  if (a.dtype != DType::kFloat16 && a.dtype != DType::kFloat32) return false;
  // One token for each of a varying number of texts. Varying lengths get no plans of their own.
  const bool is_decoding = a.rank() > 2 && Same(a.shape.end()[-2], 1);
  if (!b.is_constant || matmul.is_constant || !(is_decoding || IsStatic(a.shape)) ||
      !a.shape.back().is_constant() || !IsStatic(b.shape) ||
      !Same(b.size(), Product(Span<Dim>(b.shape).last(2)))) {
    return false;
  }
  const bool has_steps = IsQuantized(matmul)
                             ? HasWholeSteps(matmul)
                             : b.dtype == a.dtype && a.shape.back().IsMultipleOf(kStep);
  return has_steps && RowsOf(matmul) <= kMostRows;
}

bool SuitsByDefault(const TargetPolicy& policy, const ir::Node& matmul) {
  return policy.items_cooperate && Suits(matmul) && Sizes(matmul).steps * kStep >= kFewestChannels;
}

const Site* ClaimedGate(const Site& site) {
  const bool has_gate = !site.claimed.empty() && site.claimed.back().node.Is<ir::MatMulOp>();
  return has_gate ? &site.claimed.back() : nullptr;
}

const Site* ClaimedNorm(const Site& site) {
  const bool has_norm = !site.claimed.empty() && site.claimed.front().node.Is<ir::NormOp>();
  return has_norm ? &site.claimed.front() : nullptr;
}

// As many whole batches of loads as local memory holds beside the sums; 0 if none.
int64_t StagedSteps(const EmitContext& context, const Sizes& sizes, const Choice& choice) {
  constexpr int64_t kSumBytes = 5 * sizeof(float);
  const int64_t batch = int64_t{choice["slices"]} * choice["depth"];
  if (choice["mma"] != 0) return RoundUp(sizes.steps, batch).hint();
  const int64_t room =
      context.target.limits.local_memory_bytes / choice["m0"] - choice["group"] * kSumBytes;
  const int64_t fitting = room / static_cast<int64_t>(kStep * sizeof(float)) / batch;
  const int64_t wanted = std::min(
      sizes.steps, context.policy().few_rows.staged_channels / int64_t{kStep} / choice["m0"]);
  return std::clamp<int64_t>(fitting, 0, std::max<int64_t>((wanted + batch - 1) / batch, 1)) *
         batch;
}

// Whether gemm/few_rows_mma.cl can compute the site with the choice's other parameters.
bool FitsMma(const EmitContext& context, const Site& site, const Choice& c) {
  // A product adds up this many steps, which must share their scale, and has room for these rows.
  constexpr int kProductSteps = 4;
  constexpr int kProductRows = 4;
  // Steps that a work-item keeps in registers until their norm is known.
  constexpr int64_t kMostHeldSteps = 4;
  constexpr int64_t kChunkBytes = 16;
  const int64_t staged = RoundUp(Sizes(site.node).steps, c["slices"] * c["depth"]).hint();
  return site.inputs[0].dtype == DType::kFloat16 &&
         (!IsQuantized(site.node) || BlockOf(site.node) % (kProductSteps * kStep) == 0) &&
         c["m0"] <= kProductRows && c["slices"] * kQuads >= kWarpSize &&
         (ClaimedNorm(site) == nullptr ||
          c["m0"] * CeilDiv(staged, c["group"]).hint() <= kMostHeldSteps) &&
         c["m0"] * (staged + c["group"]) * kChunkBytes <=
             context.target.limits.local_memory_bytes &&
         AllowsMma(context);
}

// `slices` is 0 for the default.
Choice Defaults(const EmitContext& context, const Site& site, int slices) {
  const FewRowsPolicy& policy = context.policy().few_rows;
  const Sizes sizes(site.node);
  const int teams = ClaimedGate(site) != nullptr ? 2 : 1;
  const int m0 = static_cast<int>(std::min<int64_t>(sizes.rows.hint(), policy.most_streamed_rows));
  if (slices == 0) {
    const int64_t filling = int64_t{context.target.limits.compute_units} * policy.items_per_unit /
                            (teams * CeilDiv(sizes.columns, kQuads).hint());
    const int64_t most = context.GroupSize(policy.most_group_size / m0) / (kQuads * teams);
    slices = FloorToPowerOfTwo(
        std::min({std::max<int64_t>(filling, policy.fewest_slices), sizes.steps / 2, most}));
  }
  const int depth = FloorToPowerOfTwo(std::min<int64_t>(
      sizes.steps / slices, policy.loads_in_flight * 4 / std::max(sizes.bits, 8)));
  const int group = std::max(context.GroupSize(policy.group_size), kQuads * teams * slices);
  Choice choice{kName,
                {{"m0", m0},
                 {"slices", slices},
                 {"depth", depth},
                 {"group", group},
                 {"mma", 0},
                 {"image", PrefersImages(context) ? 1 : 0}}};
  OfferSubgroups(context, choice);
  choice.parameters["mma"] = HasTensorCores(context) && FitsMma(context, site, choice);
  while (choice["depth"] > 1 && StagedSteps(context, sizes, choice) == 0) {
    choice.parameters["depth"] /= 2;
  }
  return choice;
}

// The weights of one MatMul as 32-bit words.
struct Weights {
  Weights(const EmitContext& context, const Site& site) {
    if (IsQuantized(site.node)) {
      blocks.emplace(context, site);
      words = blocks->words;
      column_words = words.shape[1];
    } else {
      const Operand& b = site.inputs[1];
      Operand by_columns = b;
      by_columns.shape = {b.shape.back(), b.shape.end()[-2]};
      by_columns.strides = {b.strides.back(), b.strides.end()[-2]};
      words = InChunks(context, by_columns, 1, 0, !planner::IsRowMajor(by_columns));
      const int per_word = 32 / Bits(b.dtype);
      column_words = words.shape[1] / per_word;
      words.offset = words.offset / per_word;
      words.shape[1] = column_words;
      words.dtype = DType::kUInt32;
    }
  }

  bool IsLike(const Weights& other) const {
    const auto types = [](const BlockWeights& x) {
      return std::pair(x.scales.dtype, x.zeros ? std::optional(x.zeros->dtype) : std::nullopt);
    };
    return !blocks || types(*blocks) == types(*other.blocks);
  }

  void AddTo(const EmitContext& context, Kernel& kernel, const std::string& prefix,
             const Choice& choice, const Operand& output) const {
    if (choice["mma"] != 0) {
      kernel.Input(prefix + "words", words);
    } else {
      AddWords(context, kernel, "load_" + prefix + "words", words, 4, choice, output);
    }
    if (!blocks) return;
    kernel.Input(prefix + "scales", blocks->scales);
    if (blocks->zeros) kernel.Input(prefix + "zeros", *blocks->zeros);
  }

  std::optional<BlockWeights> blocks;
  Operand words;
  Dim column_words;
};

Access ByRows(const Shape& shape, int width) {
  const int last = static_cast<int>(shape.size()) - 1;
  return {shape, {AxisRange(0, last), {last}}, width};
}

void AddRows(Kernel& kernel, const Site& site) {
  const Site* norm = ClaimedNorm(site);
  kernel.Define("NORMALIZES", norm != nullptr ? 1 : 0);
  const Access access = ByRows((norm != nullptr ? norm->output : site.inputs[0]).shape, kStep);
  kernel.Load("load_a", norm != nullptr ? Formula::Prologue(*norm) : Formula::Of(site.inputs[0]),
              access);
  if (norm == nullptr) return;
  kernel.Load("apply_gain", {GainOf(norm->node), norm->inputs}, access);
  const float epsilon = norm->node.As<ir::NormOp>()->epsilon;
  kernel.Scalar("epsilon", *ir::FloatConstant(DType::kFloat32, epsilon).get());
}

void AddResults(Kernel& kernel, const Site& site) {
  const Access access = ByRows(site.output.shape, 1);
  const Site* gate = ClaimedGate(site);
  kernel.Define("GATED", gate != nullptr ? 1 : 0);
  if (gate == nullptr) return kernel.Store("store", Formula::Epilogue(site), site.output, access);
  const GatedEpilogue parts = *FindGate(site.node);
  Formula gate_factor{parts.gate_factor, site.inputs};
  gate_factor.ReplaceResult(gate_factor.Include(Formula::Epilogue(*gate)));
  kernel.Load("gate_factor", gate_factor, access);
  kernel.Load("own_factor", {parts.own_factor, site.inputs}, access);
  kernel.Store("store", {parts.rest, site.inputs}, site.output, access);
}

std::optional<Choice> Complete(const EmitContext& context, const Gemm& gemm, const Choice& given) {
  constexpr int kMostSlices = 256;
  constexpr int kMostDepth = 8;
  if (gemm.matmul == nullptr || !Suits(gemm.matmul->node)) return std::nullopt;
  const Site& site = *gemm.matmul;
  const int slices = given.parameters.contains("slices") ? given["slices"] : 0;
  if (slices < 0 || slices > kMostSlices) {
    return std::nullopt;
  }
  std::optional<Choice> choice = Overridden(Defaults(context, site, slices), given);
  if (!choice) return std::nullopt;
  const Choice& c = *choice;
  const int teams = ClaimedGate(site) != nullptr ? 2 : 1;
  const bool legal =
      c["m0"] >= 1 && c["m0"] <= kMostRows && c["depth"] >= 1 && c["depth"] <= kMostDepth &&
      c["slices"] == FloorToPowerOfTwo(c["slices"]) && c["group"] >= kQuads * teams * c["slices"] &&
      context.GroupSize(c["group"]) == c["group"] &&
      StagedSteps(context, Sizes(site.node), c) > 0 && (c["mma"] == 0 || FitsMma(context, site, c));
  return legal ? choice : std::nullopt;
}

std::vector<Choice> Candidates(const EmitContext& context, const Gemm& gemm) {
  std::vector<Choice> choices;
  if (gemm.matmul == nullptr || !SuitsByDefault(context.policy(), gemm.matmul->node))
    return choices;
  if (context.policy().image_reads != Use::kNever) {
    for (const int image : {0, 1}) choices.push_back({kName, {{"image", image}}});
  }
  choices.push_back({kName, {{kSubgroups, 0}}});
  if (HasTensorCores(context)) choices.push_back({kName, {{"mma", 0}}});
  for (const int slices : {4, 16, 32, 64, 128}) {
    for (const int depth : {1, 2, 4}) {
      if (int64_t{slices} * depth > Sizes(gemm.matmul->node).steps) continue;
      choices.push_back({kName, {{"slices", slices}, {"depth", depth}}});
    }
  }
  return choices;
}

void EmitWithNeighbours(const EmitContext& context, const Site& site, const Choice& choice) {
  const Weights weights(context, site);
  const Site* gate = ClaimedGate(site);
  const std::optional<Weights> gate_weights =
      gate != nullptr ? std::optional<Weights>(std::in_place, context, *gate) : std::nullopt;
  if (gate_weights && !gate_weights->IsLike(weights)) {
    EmitClaimed(context, site);
    return EmitWithNeighbours(context, {site.node, site.inputs, site.output}, choice);
  }

  const Sizes sizes(site.node);
  Kernel kernel = context.NewKernel(choice["mma"] != 0 ? "gemm/few_rows_mma" : "gemm/few_rows");
  kernel.Define("M0", choice["m0"]);
  kernel.Define("SLICES", choice["slices"]);
  kernel.Define("DEPTH", choice["depth"]);
  kernel.Define("STAGED_STEPS", StagedSteps(context, sizes, choice));
  if (choice["mma"] != 0) {
    DefineTensorCoreTypes(kernel, DType::kFloat16, DType::kFloat16);
    // Slices are chosen for `items_per_unit` at once. A longer batch needs more registers.
    constexpr int kMostBatchBits = 32;
    if (choice["m0"] == 1 && choice["depth"] * sizes.bits <= kMostBatchBits) {
      LimitRegisters(context, kernel, context.policy().few_rows.items_per_unit, 1);
    }
  } else {
    DefineSubgroups(context, kernel, WantsSubgroups(choice));
    kernel.Define("HAS_TAIL", sizes.steps % (int64_t{choice["slices"]} * choice["depth"]) != 0);
    const ir::Numerics numerics = context.Numerics();
    kernel.Define("MULTIPLIES_HALVES", numerics.is_half() ? 1 : 0);
    kernel.DefineType("FACTOR", site.inputs[0].dtype, kStep, numerics);
  }
  if (weights.blocks) {
    weights.blocks->DefineLevels(kernel);
    kernel.Define("BLOCK_STEPS", weights.blocks->block / kStep);
    kernel.Int("blocks", weights.blocks->scales.shape[1]);
  } else {
    kernel.Define("BITS", sizes.bits);
    kernel.Define("HAS_ZEROS", 0);
    kernel.Define("SCALES_ARE_HALVES", 0);
    kernel.Define("ZEROS_ARE_BYTES", 0);
  }
  weights.AddTo(context, kernel, "", choice, site.output);
  if (gate_weights) gate_weights->AddTo(context, kernel, "gate_", choice, site.output);
  AddRows(kernel, site);
  AddResults(kernel, site);

  const int teams = gate != nullptr ? 2 : 1;
  const int group_columns = choice["group"] / (kQuads * teams * choice["slices"]) * kPanel;
  const Dim row_blocks = CeilDiv(sizes.rows, choice["m0"]);
  kernel.Int("rows", sizes.rows);
  kernel.Int("columns", sizes.columns);
  kernel.Int("steps", sizes.steps);
  kernel.Int("column_words", weights.column_words);
  kernel.Divisor("row_blocks", row_blocks);
  kernel.set_flops(sizes.rows * sizes.columns * sizes.steps * kStep * 2 * teams);
  kernel.Launch(choice, row_blocks * CeilDiv(sizes.columns, group_columns), choice["group"]);
}

void Emit(const EmitContext& context, const Gemm& gemm, const Choice& choice) {
  EmitWithNeighbours(context, *gemm.matmul, choice);
}

}  // namespace

std::vector<ir::Value> ClaimForFewRows(const TargetPolicy& policy, const ir::Node& matmul) {
  std::vector<ir::Value> claimed;
  if (!SuitsByDefault(policy, matmul)) return claimed;
  const std::optional<GatedEpilogue> gated = FindGate(matmul);
  if (ir::Value norm = FindNorm(matmul, gated ? 2 : 1)) claimed.push_back(norm);
  if (gated) claimed.push_back(matmul.inputs[gated->gate]);
  return claimed;
}

bool PrefersFewRows(const EmitContext& context, const Gemm& gemm) {
  if (gemm.matmul == nullptr) return false;
  const Site& site = *gemm.matmul;
  return SuitsByDefault(context.policy(), site.node) &&
         (IsQuantized(site.node) || !site.claimed.empty() ||
          site.node.inputs[1]->size().hint() >= kFewestFloatWeights);
}

const GemmVariant kFewRowsGemm = {kName, Complete, Candidates, Emit};

}  // namespace onnxcl::ops
