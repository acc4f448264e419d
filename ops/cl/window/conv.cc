#include <algorithm>

#include "ops/cl/elementwise/map.h"
#include "ops/cl/gemm/fold_taps.h"
#include "ops/cl/gemm/gemm.h"
#include "ops/cl/gemm/zero_points.h"
#include "ops/cl/operators.h"
#include "ops/cl/window/fused.h"
#include "ops/cl/window/window.h"

namespace onnxcl::ops {
namespace {

using planner::AxisRange;
using planner::SplitAxis;
using planner::Transposed;
using planner::WithUnitAxis;

int SpatialRank(const Site& site) { return site.output.rank() - 2; }

Axes Joined(Axes first, const Axes& middle, const Axes& last) {
  first.insert(first.end(), middle.begin(), middle.end());
  first.insert(first.end(), last.begin(), last.end());
  return first;
}

// x as [groups, N, spatial..., channels of a group].
Operand Grouped(const Operand& x, int64_t groups) {
  return Transposed(SplitAxis(x, 1, groups), Joined({1, 0}, AxisRange(3, x.rank() - 2), {2}));
}

// The formula of the claimed Map that makes x, over the same axes.
Formula GroupedImage(const Site& site, int64_t groups) {
  const Site& map = site.claimed[0];
  const auto* transpose = site.node.inputs[0]->As<ir::TransposeOp>();
  Formula formula = {map.node.As<ir::MapOp>()->expr, map.inputs};
  for (Operand& input : formula.inputs) {
    input = planner::Broadcasted(input, map.output.shape);
    if (transpose != nullptr) input = Transposed(input, transpose->permutation);
    input = Grouped(input, groups);
  }
  return formula;
}

// A transposed convolution's weights as [groups, inputs of a group, taps and their outputs].
Operand WeightsByTap(const EmitContext& context, const Site& site, const ir::ConvOp& op) {
  const Operand w = Transposed(SplitAxis(site.inputs[1], 0, op.groups),
                               Joined({0, 1}, AxisRange(3, SpatialRank(site)), {2}));
  const Dim columns = w.shape.back() * ElementCount(op.window.size);
  return planner::Reshaped(Pack(context, w, w.dtype, w.shape), {op.groups, w.shape[1], columns})
      .value();
}

// Whether each output pixel comes from exactly one input pixel and tap, as in a U-Net.
bool TapsTileOutput(const Site& site, const ir::ConvOp& op) {
  const ir::Window& window = op.window;
  for (int i = 0; i < SpatialRank(site); ++i) {
    if (window.size[i] != window.strides[i] || window.dilations[i] != 1 ||
        !Same(window.pads_begin[i], 0) ||
        !Same(site.output.shape[2 + i], site.inputs[0].shape[2 + i] * window.size[i])) {
      return false;
    }
  }
  return !ir::UsesPositions(Formula::Epilogue(site).expr);
}

// One product then stores each result in its place: every spatial axis becomes [pixel, tap].
void EmitTilingTransposed(const EmitContext& context, const Site& site, const ir::ConvOp& op) {
  const auto split = [&](const Operand& operand) {
    Operand view = planner::Broadcasted(operand, site.output.shape);
    for (int axis = view.rank() - 1; axis >= 2; --axis) {
      view = WithUnitAxis(view, axis + 1);
      view.shape[axis] = site.inputs[0].shape[axis];
      view.shape[axis + 1] = op.window.size[axis - 2];
      view.strides[axis + 1] = view.strides[axis];
      view.strides[axis] *= view.shape[axis + 1];
    }
    return SplitAxis(view, 1, op.groups);
  };
  Gemm gemm{.a = Grouped(site.inputs[0], op.groups),
            .b = WeightsByTap(context, site, op),
            .batch_rank = 1,
            .numerics = context.Numerics(),
            .epilogue = Formula::Epilogue(site),
            .output = split(site.output),
            .batch_axes = {1},
            .row_axes = {0}};
  // The node's own operands come first, and the formula does not read them.
  for (const ir::ExprNode* part : ir::PostOrder(gemm.epilogue.expr)) {
    if (part->op == ir::ExprOp::kRead)
      gemm.epilogue.inputs[part->index] = split(site.inputs[part->index]);
  }
  for (int axis = 3; axis < gemm.output.rank(); axis += 2) {
    gemm.row_axes.push_back(axis);
    gemm.column_axes.push_back(axis + 1);
  }
  gemm.column_axes.push_back(2);
  EmitGemm(context, std::move(gemm));
}

// Multiplies each input pixel by every tap, then gathers what lands on each output pixel. Unlike a
// convolution of the spread-out input, this multiplies no zeros.
void EmitStridedTransposed(const EmitContext& context, const Site& site, const ir::ConvOp& op) {
  const int spatial_rank = SpatialRank(site);
  const Operand& x = site.inputs[0];
  const int64_t taps = ElementCount(op.window.size);
  const Dim outputs = site.inputs[1].shape[1];
  Shape shape = x.shape;
  shape[1] = op.groups;
  shape.insert(shape.end(), {taps, outputs});
  const DType dtype = ComputeType(x.dtype);
  // In memory: pixel, tap, group, channel.
  const int tap_axis = x.rank();
  const Operand spread = context.plan.Temporary(
      dtype, shape, Joined({0}, AxisRange(2, spatial_rank), {tap_axis, 1, tap_axis + 1}), false);
  EmitGemm(context, {.a = Grouped(site.inputs[0], op.groups),
                     .b = WeightsByTap(context, site, op),
                     .batch_rank = 1,
                     .numerics = context.Numerics(),
                     .epilogue = {ir::Result(dtype)},
                     .output = spread,
                     .batch_axes = {1},
                     .row_axes = Joined({0}, AxisRange(2, spatial_rank), {}),
                     .column_axes = {tap_axis, tap_axis + 1}});

  Operand contributions = spread;
  contributions.shape.pop_back();
  contributions.strides.pop_back();
  contributions.shape[1] = site.output.shape[1];
  contributions.strides[1] = 1;
  EmitWindow(context, {.variant = "transposed_gather",
                       .window = op.window,
                       .source = Formula::Of(contributions),
                       .input = Shape(contributions.shape.begin(), contributions.shape.end() - 1),
                       .transposed = true,
                       .epilogue = Formula::Epilogue(site),
                       .output = site.output});
}

// With strides of 1, a transposed convolution is a plain one with its taps reversed.
void ReverseTaps(Gemm& gemm) {
  ir::Window& window = *gemm.window;
  for (int i = 0; i < window.size.size(); ++i) {
    gemm.b = planner::Sliced(gemm.b, 1 + i, window.size[i] - 1, window.size[i], -1);
    const int64_t reach = (window.size[i] - 1) * window.dilations[i];
    window.pads_begin[i] = reach - window.pads_begin[i];
    window.pads_end[i] = reach - window.pads_end[i];
  }
}

// A window of one tap that never meets the padding reads a strided view of the input.
void DropTrivialWindow(Gemm& gemm) {
  const ir::Window window = *gemm.window;
  const auto is_zero = [](Dim pad) { return Same(pad, 0); };
  if (gemm.taps() > 1 || !std::ranges::all_of(window.pads_begin, is_zero) ||
      !std::ranges::all_of(window.pads_end, is_zero)) {
    return;
  }
  for (int i = 0; i < window.size.size(); ++i) {
    gemm.a = planner::Sliced(gemm.a, 2 + i, 0, gemm.output.shape[2 + i], window.strides[i]);
    gemm.b.shape.erase(gemm.b.shape.begin() + 1);
    gemm.b.strides.erase(gemm.b.strides.begin() + 1);
  }
  gemm.window.reset();
}

// Narrow groups would fill a sliver of each tile, so neighbours are joined, with zeros as the
// weights between them. Gives how many groups are left.
int64_t JoinNarrowGroups(const EmitContext& context, Site& site, const ir::ConvOp& op) {
  Operand& w = site.inputs[1];
  if (op.integer || op.transposed || !w.is_constant) return op.groups;
  const int64_t inputs = w.shape[1].hint();
  const int64_t outputs = w.shape[0].hint() / op.groups;
  int64_t joined =
      context.policy().gemm.joined_group_channels / std::max<int64_t>({inputs, outputs, 1});
  while (joined > 1 && op.groups % joined != 0) --joined;
  if (joined < 2 || inputs == 0) return op.groups;

  std::vector<ir::Expr> at = ir::Coordinates(w.rank());
  const ir::Expr is_own =
      ir::Equal(at[0] / ir::Size(outputs) % ir::Size(joined), at[1] / ir::Size(inputs));
  at[1] = at[1] % ir::Size(inputs);
  Formula spread;
  spread.expr = ir::Select(is_own, spread.Fetch(w, at), 0);
  Shape shape = w.shape;
  shape[1] = inputs * joined;
  w = Materialize(context, spread, w.dtype, shape);
  return op.groups / joined;
}

// See ClaimForConv.
bool PreparesImage(const Site& site) { return !site.claimed.empty() && !IsPointwise(site.node); }

void EmitAsProduct(const EmitContext& context, Site site, const ir::ConvOp& op) {
  const int spatial_rank = SpatialRank(site);
  const int64_t groups = JoinNarrowGroups(context, site, op);
  const Axes channel_axes = op.transposed ? Axes{1, 2} : Axes{2, 1};
  Gemm gemm{.a = Grouped(site.inputs[0], groups),
            .b = Transposed(SplitAxis(site.inputs[1], 0, groups),
                            Joined({0}, AxisRange(3, spatial_rank), channel_axes)),
            .batch_rank = 1,
            .window = op.window,
            .numerics = context.Numerics(),
            .epilogue = Formula::Epilogue(site),
            .output = site.output,
            .row_axes = Joined({0}, AxisRange(2, spatial_rank), {}),
            .column_axes = {1},
            .grouped = groups > 1};
  if (op.transposed) ReverseTaps(gemm);
  DropTrivialWindow(gemm);
  if (PreparesImage(site) && !FoldTapsIntoChannels(context, gemm, GroupedImage(site, groups))) {
    EmitClaimed(context, site);
  }
  if (!op.integer) return EmitGemm(context, std::move(gemm));

  Operand w_zero = site.inputs[3];
  for (int i = 0; i < spatial_rank; ++i) w_zero = WithUnitAxis(w_zero, 1);
  const Formula x_zero = ZeroPoint(site.node.inputs[2], site.inputs[2]);
  if (gemm.window && !x_zero.expr.empty()) gemm.padding = site.inputs[2];
  EmitIntegerGemm(context, std::move(gemm), x_zero, ZeroPoint(site.node.inputs[3], w_zero));
}

}  // namespace

bool IsDepthwise(const ir::Node& node) {
  const auto* op = node.As<ir::ConvOp>();
  return op != nullptr && op->groups > 1 && node.rank() <= 5 &&
         node.inputs[0]->shape[1] == op->groups && node.shape[1] == op->groups;
}

WindowProblem DepthwiseProblem(const EmitContext& context, const Site& site) {
  const auto& op = *site.node.As<ir::ConvOp>();
  const Operand& x = site.inputs[0];
  const Operand& w = site.inputs[1];
  Formula source = Formula::Of(WithUnitAxis(x, x.rank()));
  const Operand by_tap = Transposed(w, Joined(AxisRange(2, SpatialRank(site)), {1}, {0}));
  Formula weights = Formula::Of(by_tap);
  if (op.integer) {
    const auto centered = [](Formula& formula, const Operand& zero) {
      formula.expr =
          ir::Cast(formula.expr, DType::kInt32) - ir::Cast(formula.Read(zero), DType::kInt32);
    };
    centered(source, site.inputs[2]);
    centered(weights, site.inputs[3]);
  }
  const Operand packed =
      Materialize(context, weights, op.integer ? DType::kInt16 : w.dtype, by_tap.shape);
  weights =
      Formula::Of(planner::Reshaped(packed, {ElementCount(op.window.size), w.shape[0]}).value());
  weights.expr = ir::Cast(weights.expr, source.expr.dtype());
  return {.variant = "depthwise",
          .window = op.window,
          .source = source,
          .input = x.shape,
          .weights = weights,
          .numerics = context.Numerics(),
          .transposed = op.transposed,
          .epilogue = Formula::Epilogue(site),
          .output = site.output};
}

void EmitConv(const EmitContext& context, const Site& site) {
  if (!site.claimed.empty() && !PreparesImage(site)) {
    if (TryEmitFusedConv(context, site)) return;
    EmitClaimed(context, site);
  }
  if (IsDepthwise(site.node)) return EmitWindow(context, DepthwiseProblem(context, site));
  const auto& op = *site.node.As<ir::ConvOp>();
  if (op.transposed && ElementCount(op.window.strides) > 1) {
    return TapsTileOutput(site, op) ? EmitTilingTransposed(context, site, op)
                                    : EmitStridedTransposed(context, site, op);
  }
  EmitAsProduct(context, site, op);
}

}  // namespace onnxcl::ops
