#include <algorithm>

#include "absl/strings/str_cat.h"
#include "ops/cl/attention/fused.h"
#include "ops/cl/gemm/gemm.h"
#include "ops/cl/nvidia/tensor_cores.h"
#include "ops/cl/operators.h"
#include "ops/cl/rows/rows.h"

namespace onnxcl::ops {
namespace {

constexpr char kInSteps[] = "attention_steps";

void EmitInSteps(const EmitContext& context, const Site& site) {
  const Operand& q = site.inputs[0];
  const Operand& v = site.inputs[2];
  const Shape domain = ScoreShape(site);
  const ir::Expr result = ir::Result(DType::kFloat32);

  const Operand scores = context.plan.Temporary(DType::kFloat32, domain);
  Gemm first = DenseGemm(q, site.inputs[1], {result}, scores);
  first.allow_tf32 = site.node.allow_tf32;
  EmitGemm(context, std::move(first));

  Formula score = Score(site);
  score.ReplaceResult(score.Read(scores));
  const Operand weights = context.plan.Temporary(v.dtype, domain);
  const bool nan_is_zero = site.node.As<ir::AttentionOp>()->nan_is_zero;
  EmitSoftmax(context, {score, domain, {site.output.rank() - 1}}, false,
              {nan_is_zero ? ir::Select(ir::IsNan(result), 0, result) : result}, weights);

  Gemm second = DenseGemm(weights, v, Formula::Epilogue(site), site.output);
  second.allow_tf32 = site.node.allow_tf32;
  EmitGemm(context, std::move(second));
}

bool PrefersFloatKernel(const EmitContext& context, const Site& site) {
  const Family family = context.target.family;
  const Dim queries = site.output.shape.end()[-2];
  const Dim keys = site.inputs[1].shape.back();
  // One work-group for a head is too few to stream a long history to a decoder.
  const bool is_decoding =
      queries.is_constant() && queries.hint() <= 4 && !(keys.is_constant() && keys.hint() <= 512);
  return (family == Family::kNvidia || family == Family::kDesktopGpu) && !is_decoding;
}

// Best first. `with_floats` adds the fused kernel for floats.
std::vector<Choice> Candidates(const EmitContext& context, const Site& site, bool with_floats) {
  std::vector<Choice> choices;
  if (HasTensorCores(context)) choices = TensorCoreAttentionChoices(context, site);
  if (choices.empty() && with_floats) choices = FloatAttentionChoices(context, site);
  choices.push_back({kInSteps});
  return choices;
}

std::optional<Choice> Complete(const EmitContext& context, const Site& site, const Choice& given) {
  if (given.variant == kInSteps) return Choice{kInSteps};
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

}  // namespace

void EmitAttention(const EmitContext& context, const Site& site) {
  const Choice choice =
      context.Choose({absl::StrCat("attention,", FormatShape(ScoreShape(site)), ",",
                                   site.output.shape.back().hint()),
                      Candidates(context, site, PrefersFloatKernel(context, site)).front(),
                      [&] { return Candidates(context, site, !context.target.is_cpu()); },
                      [&](const Choice& given) { return Complete(context, site, given); }});
  choice.variant == kInSteps ? EmitInSteps(context, site)
                             : EmitFusedAttention(context, site, choice);
}

}  // namespace onnxcl::ops
