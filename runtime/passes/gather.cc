// Turns rearrangements that strides cannot express, such as rolls and the cutting of an image into
// windows, into one Map that fetches. That can then fuse with its neighbours.

#include <algorithm>
#include <unordered_set>

#include "runtime/ir/rewrite.h"
#include "runtime/passes/formulas.h"
#include "runtime/passes/passes.h"
#include "runtime/passes/views.h"

namespace onnxcl::passes {
namespace {

using ir::Builder;
using ir::Expr;
using ir::ExprOp;
using ir::Value;

constexpr size_t kMostParts = 8;
constexpr int kMostSteps = 8;
constexpr int kMostOperations = 64;

// An element of `source`, by coordinates that are always in range.
struct Element {
  Value source;
  std::vector<Expr> at;
};

Element BeforeSlice(Element element) {
  const auto& slice = *element.source->As<ir::SliceOp>();
  for (size_t axis = 0; axis < element.at.size(); ++axis) {
    Expr& at = element.at[axis];
    if (slice.steps[axis] != 1) at = at * ir::Size(slice.steps[axis]);
    if (!Same(slice.starts[axis], 0)) at = at + ir::Size(slice.starts[axis]);
  }
  return {element.source->inputs[0], std::move(element.at)};
}

Element BeforeTranspose(const Element& element) {
  const std::vector<int>& permutation = element.source->As<ir::TransposeOp>()->permutation;
  Element before{element.source->inputs[0], element.at};
  for (size_t axis = 0; axis < permutation.size(); ++axis)
    before.at[permutation[axis]] = element.at[axis];
  return before;
}

Element BeforeReshape(const Element& element) {
  Value input = element.source->inputs[0];
  Element before{input, std::vector<Expr>(input->rank(), ir::IntConstant(DType::kInt32, 0))};
  for (const AxisGroup& group : GroupAxes(input->shape, element.source->shape)) {
    Expr position;
    for (const int axis : group.to) {
      const Expr& at = element.at[axis];
      position = position.empty() ? at : position * ir::Size(element.source->shape[axis]) + at;
    }
    if (position.empty() || group.from.empty()) continue;
    for (size_t i = group.from.size() - 1; i > 0; --i) {
      const Expr extent = ir::Size(input->shape[group.from[i]]);
      const Expr outer = position / extent;
      before.at[group.from[i]] = position - outer * extent;
      position = outer;
    }
    before.at[group.from.front()] = position;
  }
  return before;
}

Element BeforeGather(const Element& element) {
  const Expr fetch = ir::Transform(MapFormula(element.source), [&](const Expr& x) {
    return x->op == ExprOp::kCoordinate ? element.at[x->index] : Expr();
  });
  return {fetch->source, fetch->operands};
}

// The one tensor that every part is sliced from, if there is one.
std::optional<Element> BeforeConcat(Value concat) {
  if (concat->inputs.size() > kMostParts) return std::nullopt;
  const int axis = concat->As<ir::ConcatOp>()->axis;
  const std::vector<Expr> coordinates = ir::Coordinates(concat->rank());
  std::optional<Element> joined;
  Dim start = 0;
  for (Value part : concat->inputs) {
    if (!part->Is<ir::SliceOp>()) return std::nullopt;
    Element element{part, coordinates};
    if (joined) element.at[axis] = coordinates[axis] - ir::Size(start);
    for (int step = 0; step < kMostSteps && element.source->Is<ir::SliceOp>(); ++step)
      element = BeforeSlice(std::move(element));
    if (joined && joined->source != element.source) return std::nullopt;
    for (size_t i = 0; joined && i < element.at.size(); ++i) {
      if (element.at[i].get() == joined->at[i].get()) continue;
      element.at[i] = ir::Select(coordinates[axis] < ir::Size(start), joined->at[i], element.at[i]);
    }
    joined = std::move(element);
    start += part->shape[axis];
  }
  return joined;
}

// Whether the Reshape merges a part of a split axis with something other than the part beside it.
// That takes a copy however the tensor before the split is laid out.
bool MergesAcrossSplit(Value reshape) {
  Value transposed = reshape->inputs[0];
  const auto* transpose = transposed->As<ir::TransposeOp>();
  if (transpose == nullptr || !transposed->inputs[0]->Is<ir::ReshapeOp>()) return false;
  Value split = transposed->inputs[0];
  std::vector<int> inner_part(split->rank(), -1);
  std::vector<int> outer_part(split->rank(), -1);
  for (const AxisGroup& group : GroupAxes(split->inputs[0]->shape, split->shape)) {
    for (size_t i = 1; i < group.to.size(); ++i) {
      inner_part[group.to[i - 1]] = group.to[i];
      outer_part[group.to[i]] = group.to[i - 1];
    }
  }
  for (const AxisGroup& group : GroupAxes(transposed->shape, reshape->shape)) {
    for (size_t i = 1; i < group.from.size(); ++i) {
      const int outer = transpose->permutation[group.from[i - 1]];
      const int inner = transpose->permutation[group.from[i]];
      if (inner_part[outer] != inner && (inner_part[outer] >= 0 || outer_part[inner] >= 0))
        return true;
    }
  }
  return false;
}

bool KeepsLastAxis(const Element& element, const Shape& shape) {
  const Expr& last = element.at.back();
  return last->op == ExprOp::kCoordinate && last->index + 1 == shape.size() &&
         Same(element.source->shape.back(), shape.back());
}

// A Norm, perhaps with its gain and bias.
bool IsNormalized(Value value) {
  return value->Is<ir::NormOp>() ||
         (value->Is<ir::MapOp>() && std::ranges::any_of(value->inputs, &ir::Node::Is<ir::NormOp>));
}

class Gatherer {
 public:
  explicit Gatherer(ir::Graph& graph) : readers_(FindReaders(graph, graph.Schedule())) {}

  Value Replace(Builder& builder, Value node) {
    if (node->is_constant || IsPacked(node->dtype)) return nullptr;
    std::optional<Element> element;
    if (node->Is<ir::ConcatOp>()) {
      element = BeforeConcat(node);
    } else if (node->Is<ir::ReshapeOp>() && MergesAcrossSplit(node)) {
      element = {node, ir::Coordinates(node->rank())};
    }
    if (!element) return nullptr;
    const bool joins_gather = FollowViews(*element);
    // A copy that nothing takes in is quicker as it is.
    if (node->Is<ir::ReshapeOp>() &&
        !(KeepsLastAxis(*element, node->shape) &&
          (joins_gather || IsNormalized(element->source) || HasOnlyMapReader(node)))) {
      return nullptr;
    }
    const Expr fetch = ir::Fetch(element->source, element->at);
    if (Measure(fetch).operations > kMostOperations) return nullptr;
    Value gather = builder.Map(node->dtype, node->shape, fetch);
    if (const Expr made = MapFormula(gather); !made.empty() && made->op == ExprOp::kFetch)
      gathers_.insert(gather);
    return gather;
  }

 private:
  // Whether it passed an earlier gather.
  bool FollowViews(Element& element) const {
    bool passed = false;
    for (int step = 0; step < kMostSteps; ++step) {
      if (element.source->Is<ir::ReshapeOp>()) {
        element = BeforeReshape(element);
      } else if (element.source->Is<ir::TransposeOp>()) {
        element = BeforeTranspose(element);
      } else if (gathers_.contains(element.source)) {
        element = BeforeGather(element);
        passed = true;
      }
    }
    return passed;
  }

  bool HasOnlyMapReader(Value node) const {
    const std::vector<Value>& readers = readers_[node->id];
    return readers.size() == 1 && readers[0] != nullptr && readers[0]->Is<ir::MapOp>();
  }

  std::vector<std::vector<Value>> readers_;
  std::unordered_set<Value> gathers_;
};

bool DependsOnAxis(const Expr& formula, int axis) {
  return std::ranges::any_of(ir::PostOrder(formula), [&](const ir::ExprNode* part) {
    return part->source != nullptr || (part->op == ExprOp::kCoordinate && part->index == axis);
  });
}

bool IsSameForEveryRow(const Expr& formula) {
  return formula.empty() || std::ranges::all_of(ir::PostOrder(formula), [](const ir::ExprNode* x) {
           if (x->op == ExprOp::kCoordinate || x->op == ExprOp::kFetch) return false;
           return x->source == nullptr || x->source->rank() <= 1;
         });
}

}  // namespace

void GatherRearrangements(ir::Graph& graph) {
  Gatherer gatherer(graph);
  ir::Rewrite(graph, [&](Builder& builder, Value node) { return gatherer.Replace(builder, node); });
}

Value NormalizeGatheredRows(Builder& builder, Value map) {
  const Expr fetch = MapFormula(map);
  if (fetch.empty() || fetch->op != ExprOp::kFetch) return nullptr;
  Value norm = fetch->source;
  const auto* op = norm->As<ir::NormOp>();
  if (op == nullptr || norm->uses != 1 || norm->is_constant || norm->dtype != map->dtype ||
      op->axes != std::vector<int>{norm->rank() - 1} || !norm->prologue.empty() ||
      map->size().nominal() > norm->size().nominal() ||
      !KeepsLastAxis({norm, fetch->operands}, map->shape)) {
    return nullptr;
  }
  const auto moves_in_row = [&](const Expr& at) { return DependsOnAxis(at, map->rank() - 1); };
  Formulas formulas = GetFormulas(*norm);
  if (std::any_of(fetch->operands.begin(), fetch->operands.end() - 1, moves_in_row) ||
      !IsSameForEveryRow(formulas.epilogue)) {
    return nullptr;
  }
  ir::NormOp moved = *op;
  moved.axes = {map->rank() - 1};
  ir::Node node{.op = moved, .dtype = map->dtype, .shape = map->shape, .origins = norm->origins};
  formulas.body = ir::Fetch(norm->inputs[0], fetch->operands);
  formulas.domain = map->shape;
  SetFormulas(node, formulas);
  return builder.graph().Add(std::move(node));
}

}  // namespace onnxcl::passes
