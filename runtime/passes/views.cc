#include "runtime/passes/views.h"

#include <algorithm>

#include "runtime/ir/rewrite.h"
#include "runtime/passes/formulas.h"

namespace onnxcl::passes {
namespace {

using ir::Builder;
using ir::Expr;
using ir::ExprOp;
using ir::Value;

constexpr int kMostViewsCrossed = 6;
// A constant operand may be repeated up to this size to get it across a Reshape.
constexpr int64_t kMostRepeatedElements = 1 << 14;

// The coordinate on `axis` of `from` in terms of those of `to`; empty if that takes a division.
Expr ReshapeCoordinate(int axis, const Shape& from, const Shape& to) {
  if (Same(from[axis], 1)) return ir::IntConstant(DType::kInt32, 0);
  for (const AxisGroup& group : GroupAxes(from, to)) {
    if (group.from != std::vector<int>{axis}) continue;
    Expr position;
    for (const int part : group.to) {
      position = position.empty() ? ir::Coordinate(part)
                                  : position * ir::Size(to[part]) + ir::Coordinate(part);
    }
    return position;
  }
  return {};
}

std::vector<int> Inverse(const std::vector<int>& permutation) {
  std::vector<int> inverse(permutation.size());
  for (size_t i = 0; i < permutation.size(); ++i) inverse[permutation[i]] = static_cast<int>(i);
  return inverse;
}

Expr TransposeFormula(Builder& builder, const Expr& formula, const std::vector<int>& permutation) {
  const std::vector<int> inverse = Inverse(permutation);
  const int rank = static_cast<int>(permutation.size());
  return ir::Transform(formula, [&](const Expr& x) -> Expr {
    if (x->op == ExprOp::kCoordinate) return ir::Coordinate(inverse[x->index]);
    if (x->op != ExprOp::kRead) return {};
    return ir::Read(builder.Transpose(builder.ToRank(x->source, rank), permutation));
  });
}

// The views from `value` back to something that can take in a Map, if nothing else reads them.
std::vector<Value> ViewsBackToProducer(Value value) {
  std::vector<Value> views;
  while (IsRearrangement(value) && value->uses == 1 && views.size() < kMostViewsCrossed) {
    views.push_back(value);
    value = value->inputs[0];
  }
  if (value->uses != 1 || value->is_constant || !HasFormulas(*value)) return {};
  return views;
}

Value HoistAcross(Builder& builder, Value map, const std::vector<Value>& views) {
  Expr formula = MapFormula(map);
  for (Value view : views) {
    const auto* transpose = view->As<ir::TransposeOp>();
    formula = transpose != nullptr
                  ? TransposeFormula(builder, formula, Inverse(transpose->permutation))
                  : ReshapeFormula(builder, formula, view->shape, view->inputs[0]->shape);
    if (formula.empty()) return nullptr;
  }
  Value result = builder.Map(map->dtype, views.back()->inputs[0]->shape, formula);
  for (auto view = views.rbegin(); view != views.rend(); ++view) {
    result = WithOperand(builder, *view, result);
  }
  return result;
}

Value Hoist(Builder& builder, Value node) {
  if (!node->Is<ir::MapOp>() || IsPacked(node->dtype)) return nullptr;
  for (Value input : node->inputs) {
    const std::vector<Value> views = ViewsBackToProducer(input);
    if (views.empty() || !Fills(input, node->shape)) continue;
    if (CountAccesses(MapFormula(node), input).fetches > 0) continue;
    if (Value hoisted = HoistAcross(builder, node, views)) return hoisted;
  }
  return nullptr;
}

// By id: views that only formulas read, directly or through more views.
std::vector<bool> FindViewsForFormulas(ir::Graph& graph) {
  const std::vector<Value> schedule = graph.Schedule();
  const std::vector<std::vector<Value>> readers = FindReaders(graph, schedule);
  std::vector<bool> found(graph.node_count());
  for (auto next = schedule.rbegin(); next != schedule.rend(); ++next) {
    Value view = *next;
    if (!IsRearrangement(view)) continue;
    found[view->id] = std::ranges::all_of(readers[view->id], [&](Value reader) -> bool {
      if (reader == nullptr) return false;
      if (!HasFormulas(*reader)) return found[reader->id];
      return std::ranges::count(OwnOperands(*reader), view) == 0;
    });
  }
  return found;
}

Value Sink(Builder& builder, Value view) {
  Value map = view->inputs[0];
  if (!map->Is<ir::MapOp>() || map->is_constant) return nullptr;
  const bool is_free = map->inputs.empty() && IsCheap(Measure(MapFormula(map)));
  if (map->uses != 1 && !is_free) return nullptr;
  const auto* transpose = view->As<ir::TransposeOp>();
  const Expr formula = transpose != nullptr
                           ? TransposeFormula(builder, MapFormula(map), transpose->permutation)
                           : ReshapeFormula(builder, MapFormula(map), map->shape, view->shape);
  return formula.empty() ? nullptr : builder.Map(map->dtype, view->shape, formula);
}

}  // namespace

std::vector<AxisGroup> GroupAxes(const Shape& from, const Shape& to) {
  std::vector<AxisGroup> groups;
  Dim from_size = 1;
  Dim to_size = 1;
  size_t i = 0;
  size_t j = 0;
  while (i < from.size() || j < to.size()) {
    if (Same(from_size, to_size)) {
      groups.emplace_back();
      from_size = to_size = 1;
    }
    if (j == to.size() || (i < from.size() && from_size.nominal() <= to_size.nominal())) {
      if (!Same(from[i], 1)) groups.back().from.push_back(static_cast<int>(i));
      from_size *= from[i++];
    } else {
      if (!Same(to[j], 1)) groups.back().to.push_back(static_cast<int>(j));
      to_size *= to[j++];
    }
  }
  return groups;
}

bool IsBatchReshape(Value node) {
  if (!node->Is<ir::ReshapeOp>() || node->rank() < 2 || node->inputs[0]->rank() < 2) return false;
  return SameShape(Span<Dim>(node->shape).last(2), Span<Dim>(node->inputs[0]->shape).last(2));
}

bool SwapsLastTwoAxes(Value node) {
  const auto* transpose = node->As<ir::TransposeOp>();
  if (transpose == nullptr) return false;
  for (int axis = 0; axis + 2 < node->rank(); ++axis) {
    if (transpose->permutation[axis] != axis) return false;
  }
  return true;
}

Value WithOperand(Builder& builder, Value node, Value operand) {
  if (node->Is<ir::ReshapeOp>()) return builder.Reshape(operand, node->shape);
  if (const auto* transpose = node->As<ir::TransposeOp>()) {
    return builder.Transpose(operand, transpose->permutation);
  }
  return builder.graph().Add({.op = node->op,
                              .inputs = {operand},
                              .dtype = operand->dtype,
                              .shape = node->shape,
                              .is_constant = node->is_constant && operand->is_constant,
                              .origins = node->origins});
}

Value ReshapeOperand(Builder& builder, Value operand, const Shape& from, const Shape& to) {
  if (Fills(operand, from)) return builder.Reshape(operand, to);
  operand = builder.ToRank(operand, static_cast<int>(from.size()));
  Shape spread = operand->shape;
  Shape shape(to.size(), 1);
  bool repeats = false;
  for (const AxisGroup& group : GroupAxes(from, to)) {
    const auto is_broadcast = [&](int axis) { return Same(operand->shape[axis], 1); };
    if (std::ranges::all_of(group.from, is_broadcast)) continue;
    repeats |= std::ranges::any_of(group.from, is_broadcast);
    for (const int axis : group.from) spread[axis] = from[axis];
    for (const int axis : group.to) shape[axis] = to[axis];
  }
  if (!repeats) return builder.Reshape(operand, shape);
  const bool may_repeat = operand->is_constant && IsStatic(spread) && IsStatic(shape) &&
                          Product(spread).nominal() <= kMostRepeatedElements;
  return may_repeat ? builder.Reshape(builder.Broadcast(operand, spread), shape) : nullptr;
}

Expr ReshapeFormula(Builder& builder, const Expr& formula, const Shape& from, const Shape& to) {
  bool crosses = true;
  const Expr result = ir::Transform(formula, [&](const Expr& x) {
    Expr moved;
    if (x->op == ExprOp::kCoordinate) {
      moved = ReshapeCoordinate(x->index, from, to);
    } else if (x->op != ExprOp::kRead) {
      return moved;
    } else if (Value operand = ReshapeOperand(builder, x->source, from, to)) {
      moved = ir::Read(operand);
    }
    crosses &= !moved.empty();
    return moved;
  });
  return crosses ? result : Expr();
}

void HoistMaps(ir::Graph& graph) { ir::Rewrite(graph, Hoist); }

void SinkMaps(ir::Graph& graph) {
  const std::vector<bool> is_for_formulas = FindViewsForFormulas(graph);
  ir::Rewrite(graph, [&](Builder& builder, Value node) {
    return is_for_formulas[node->id] ? Sink(builder, node) : nullptr;
  });
}

}  // namespace onnxcl::passes
