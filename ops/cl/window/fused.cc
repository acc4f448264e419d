#include "ops/cl/window/fused.h"

#include <algorithm>

#include "ops/cl/gemm/fold_taps.h"
#include "ops/cl/gemm/gemm.h"
#include "ops/cl/window/window.h"

namespace onnxcl::ops {
namespace {

bool IsInterior(const ir::Node& node) { return node.uses == 1 && !node.is_constant; }

bool IsOnePixel(const Shape& shape) { return Same(Product(Span<Dim>(shape).subspan(2)), 1); }

bool IsGlobalSum(const ir::Node& node) {
  const auto* reduce = node.As<ir::ReduceOp>();
  return reduce != nullptr && reduce->combine == ir::Combine::kSum &&
         reduce->axes == planner::AxisRange(2, node.rank() - 2);
}

bool IsFormulaOfWholeTensors(const ir::Node& node) {
  const auto* map = node.As<ir::MapOp>();
  return map != nullptr && !ir::UsesPositions(map->expr);
}

// One whose input may be copied anyway, to fold its taps into its few channels.
bool ConvolvesImage(const ir::Node& node) {
  const auto* conv = node.As<ir::ConvOp>();
  if (conv == nullptr || conv->transposed || conv->groups != 1 || node.empty()) return false;
  const ir::Node& image = *node.inputs[0];
  const bool is_float = image.dtype == DType::kFloat32 || image.dtype == DType::kFloat16;
  return is_float && conv->window.size.back() > 1 && image.shape[1].nominal() <= kMostImageChannels;
}

// A formula of whole tensors and of a value for each channel that a run computes.
bool ScalesChannels(const ir::Node& node) {
  const auto is_gate = [&](ir::Value input) {
    return !input->is_constant && input->rank() == node.rank() && IsOnePixel(input->shape) &&
           Same(input->shape[1], node.shape[1]);
  };
  return IsFormulaOfWholeTensors(node) && std::ranges::any_of(node.inputs, is_gate);
}

bool IsVariantOfAPart(const std::string& variant) {
  return variant == kSeparate || variant == "depthwise" || variant == "reduce" ||
         std::ranges::count(GemmVariantNames(), variant) > 0;
}

}  // namespace

bool IsPointwise(const ir::Node& node) {
  const auto* conv = node.As<ir::ConvOp>();
  if (conv == nullptr || conv->transposed || conv->groups != 1 || node.rank() > 5) return false;
  const ir::Window& window = conv->window;
  const auto is_zero = [](Dim pad) { return Same(pad, 0); };
  return ElementCount(window.size) == 1 && ElementCount(window.strides) == 1 &&
         std::ranges::all_of(window.pads_begin, is_zero) &&
         std::ranges::all_of(window.pads_end, is_zero) && node.inputs[1]->is_constant &&
         !node.inputs[1]->empty();
}

Operand PointwiseWeights(const Site& site) {
  Operand w = site.inputs[1];
  w.shape = planner::Pick(w.shape, {1, 0});
  w.strides = planner::Pick(w.strides, {1, 0});
  return w;
}

std::vector<ir::Value> ClaimForConv(const ir::Node& node) {
  if (ConvolvesImage(node)) {
    ir::Value image = node.inputs[0];
    if (image->Is<ir::TransposeOp>() && IsInterior(*image)) image = image->inputs[0];
    if (IsInterior(*image) && IsFormulaOfWholeTensors(*image)) return {image};
  }
  if (!IsPointwise(node) || node.empty() || !IsInterior(*node.inputs[0])) return {};
  ir::Value before = node.inputs[0];
  if (IsOnePixel(node.shape)) {
    if (!IsPointwise(*before)) return {};
    ir::Value pooled = before->inputs[0];
    if (!IsInterior(*pooled) || !IsGlobalSum(*pooled)) return {};
    return {pooled, before};
  }
  const bool is_window = IsDepthwise(*before) && !before->As<ir::ConvOp>()->transposed;
  if (is_window || ScalesChannels(*before)) return {before};
  return {};
}

bool TryEmitFusedConv(const EmitContext& context, const Site& site) {
  if (&site.claimed.back().node != site.node.inputs[0]) return false;
  if (IsOnePixel(site.node.shape)) return TryEmitExcitation(context, site);
  return TryEmitPointwiseTile(context, site);
}

std::optional<Choice> ChooseFusion(const EmitContext& context, Use use, const Alternatives& fused) {
  if (use == Use::kNever && context.options.model.forced_variants.empty()) return std::nullopt;
  const Choice separate{kSeparate};
  Alternatives all = fused;
  if (use != Use::kByDefault || fused.preferred.variant.empty()) all.preferred = separate;
  all.complete = [&](const Choice& given) {
    return IsVariantOfAPart(given.variant) ? std::optional(separate) : fused.complete(given);
  };
  all.candidates = [&] {
    std::vector<Choice> choices = fused.candidates();
    choices.push_back(separate);
    return choices;
  };
  const Choice choice = context.Choose(all);
  return choice == separate ? std::nullopt : std::optional(choice);
}

}  // namespace onnxcl::ops
