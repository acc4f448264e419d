#include <algorithm>
#include <limits>

#include "absl/strings/str_cat.h"
#include "ops/cl/attention/fused.h"
#include "ops/cl/attention/operands.h"
#include "ops/cl/attention/split.h"
#include "ops/cl/elementwise/map.h"
#include "ops/cl/gemm/gemm.h"
#include "ops/cl/nvidia/tensor_cores.h"
#include "ops/cl/operators.h"
#include "ops/cl/rows/rows.h"

namespace onnxcl::ops {
namespace {

// The scores of stored products, with minus infinity outside the range.
Formula VisibleScores(const Site& site, const Operand& products) {
  Formula score = Score(site);
  score.ReplaceResult(score.Read(products));
  if (!site.node.As<ir::AttentionOp>()->has_range) return score;
  const int last = products.rank() - 1;
  const auto bound = [&](int side) {
    return score.Read(planner::Sliced(site.inputs[3], last, side, 1));
  };
  const ir::Expr first = bound(0);
  const ir::Expr end = bound(1);
  const ir::Expr key = ir::Coordinate(last);
  score.expr = ir::Select((key >= first) & (key < end), score.expr,
                          -std::numeric_limits<double>::infinity());
  return score;
}

// The scores in memory, with the sink as one more key.
Operand WithSink(const EmitContext& context, const Site& site, const Formula& score) {
  Shape shape = ScoreShape(site);
  const Dim keys = shape.back();
  shape.back() += 1;
  Operand all = context.plan.Temporary(DType::kFloat32, shape);
  const Operand& sink = site.inputs[site.node.As<ir::AttentionOp>()->operand_count() - 1];
  EmitMap(context, score, planner::Sliced(all, all.rank() - 1, 0, keys));
  EmitMap(context, Formula::Of(sink), planner::Sliced(all, all.rank() - 1, keys, 1));
  return all;
}

void EmitInSteps(const EmitContext& context, const Site& site) {
  const Operand& q = site.inputs[0];
  const Operand& v = site.inputs[2];
  const Shape domain = ScoreShape(site);
  const ir::Expr result = ir::Result(DType::kFloat32);

  const Operand scores = context.plan.Temporary(DType::kFloat32, domain);
  Gemm first = DenseGemm(q, site.inputs[1], {result}, scores);
  // Scores that are not scaled yet need float's range.
  if (site.node.numerics.is_tf32()) first.numerics = site.node.numerics;
  EmitGemm(context, std::move(first));

  const ir::AttentionOp& op = *site.node.As<ir::AttentionOp>();
  const int last = site.output.rank() - 1;
  Formula score = VisibleScores(site, scores);
  if (op.has_sink) score = Formula::Of(WithSink(context, site, score));
  const Shape& row_domain = op.has_sink ? score.inputs[0].shape : domain;
  const Operand weights = context.plan.Temporary(v.dtype, row_domain);
  EmitSoftmax(context, {score, row_domain, {last}}, false,
              {op.nan_is_zero ? ir::Select(ir::IsNan(result), 0, result) : result}, weights);

  Gemm second = DenseGemm(planner::Sliced(weights, last, 0, domain.back()), v,
                          Formula::Epilogue(site), site.output);
  second.numerics = context.Numerics();
  EmitGemm(context, std::move(second));
}

// Best first. `with_floats` adds the kernel for floats.
std::vector<Choice> TiledChoices(const EmitContext& context, const Site& site, bool with_floats) {
  std::vector<Choice> choices;
  if (HasTensorCores(context)) choices = TensorCoreAttentionChoices(context, site);
  if (choices.empty() && with_floats) choices = FloatAttentionChoices(context, site);
  return choices;
}

Choice Preferred(const EmitContext& context, const Site& site) {
  const TargetPolicy& policy = context.policy();
  const std::optional<Choice> split =
      CompleteSplitAttention(context, site, SplitAttentionFor(context));
  const bool is_decoding = IsDecoding(site.node);
  if (is_decoding && split && ReadsInPlace(site)) return *split;
  // A copy of a long history would cost more than the scores of a few queries.
  constexpr int64_t kShortHistory = 512;
  if (is_decoding && SizeOrLarge(site.inputs[1].shape.back()) > kShortHistory) {
    return {kAttentionInSteps};
  }
  const std::vector<Choice> tiled =
      TiledChoices(context, site, policy.fused_attention == Use::kByDefault);
  if (!tiled.empty()) return tiled.front();
  // A CPU's products are quicker than its fused kernel, unless that can skip keys.
  const bool splits = policy.items_cooperate || site.node.As<ir::AttentionOp>()->has_range;
  return split && splits ? *split : Choice{kAttentionInSteps};
}

std::vector<Choice> Candidates(const EmitContext& context, const Site& site) {
  std::vector<Choice> choices =
      TiledChoices(context, site, context.policy().fused_attention != Use::kNever);
  std::ranges::move(SplitAttentionCandidates(context, site), std::back_inserter(choices));
  choices.push_back({kAttentionInSteps});
  return choices;
}

std::optional<Choice> Complete(const EmitContext& context, const Site& site, const Choice& given) {
  if (given.variant == kAttentionInSteps) return Choice{kAttentionInSteps};
  if (given.variant == kTensorCoreAttention) {
    const std::vector<Choice> choices = TensorCoreAttentionChoices(context, site);
    if (!choices.empty()) return choices.front();
  } else if (given.variant == kFloatAttention) {
    for (const Choice& choice : FloatAttentionChoices(context, site)) {
      if (std::ranges::includes(choice.parameters, given.parameters)) return choice;
    }
  }
  return CompleteSplitAttention(context, site, given);
}

std::string Key(const Site& site) {
  const Operand& q = site.inputs[0];
  return ProblemKey(
      absl::StrCat("attention,", KeySizes(ScoreShape(site)), ",",
                   KeySizes({site.output.shape.back()})),
      absl::StrCat("type=", Name(q.dtype), ",tf32=", site.node.numerics.is_tf32() ? 1 : 0,
                   ",depth=", KeySizes({q.shape.back()})));
}

}  // namespace

void EmitAttention(const EmitContext& context, const Site& site) {
  const Choice choice =
      context.Choose({[&] { return Key(site); }, Preferred(context, site),
                      [&] { return Candidates(context, site); },
                      [&](const Choice& given) { return Complete(context, site, given); }});
  if (choice.variant == kSplitAttention || choice.variant == kSerialAttention) {
    return EmitSplitAttention(context, site, choice);
  }
  EmitClaimed(context, site);
  choice.variant == kAttentionInSteps ? EmitInSteps(context, site)
                                      : EmitFusedAttention(context, site, choice);
}

}  // namespace onnxcl::ops
