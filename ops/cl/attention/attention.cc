#include <algorithm>

#include "absl/strings/str_cat.h"
#include "ops/cl/attention/fused.h"
#include "ops/cl/gemm/gemm.h"
#include "ops/cl/nvidia/tensor_cores.h"
#include "ops/cl/operators.h"
#include "ops/cl/rows/rows.h"

namespace onnxcl::ops {
namespace {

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

  Formula score = Score(site);
  score.ReplaceResult(score.Read(scores));
  const Operand weights = context.plan.Temporary(v.dtype, domain);
  const bool nan_is_zero = site.node.As<ir::AttentionOp>()->nan_is_zero;
  EmitSoftmax(context, {score, domain, {site.output.rank() - 1}}, false,
              {nan_is_zero ? ir::Select(ir::IsNan(result), 0, result) : result}, weights);

  Gemm second = DenseGemm(weights, v, Formula::Epilogue(site), site.output);
  second.numerics = context.Numerics();
  EmitGemm(context, std::move(second));
}

bool PrefersFloatKernel(const EmitContext& context, const Site& site) {
  constexpr int64_t kMostDecodingQueries = 4;
  constexpr int64_t kShortHistory = 512;
  const Dim queries = site.output.shape.end()[-2];
  const Dim keys = site.inputs[1].shape.back();
  // One work-group for a head is too few to stream a long history to a decoder.
  const bool is_decoding =
      SizeOrLarge(queries) <= kMostDecodingQueries && SizeOrLarge(keys) > kShortHistory;
  return context.policy().fused_attention == Use::kByDefault && !is_decoding;
}

// Best first. `with_floats` adds the fused kernel for floats.
std::vector<Choice> Candidates(const EmitContext& context, const Site& site, bool with_floats) {
  std::vector<Choice> choices;
  if (HasTensorCores(context)) choices = TensorCoreAttentionChoices(context, site);
  if (choices.empty() && with_floats) choices = FloatAttentionChoices(context, site);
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
  return std::nullopt;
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
  const bool tunes_fused = context.policy().fused_attention != Use::kNever;
  const Choice choice =
      context.Choose({[&] { return Key(site); },
                      Candidates(context, site, PrefersFloatKernel(context, site)).front(),
                      [&] { return Candidates(context, site, tunes_fused); },
                      [&](const Choice& given) { return Complete(context, site, given); }});
  choice.variant == kAttentionInSteps ? EmitInSteps(context, site)
                                      : EmitFusedAttention(context, site, choice);
}

}  // namespace onnxcl::ops
