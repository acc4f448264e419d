#include "runtime/compiler/checks/known_answer.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <unordered_map>

#include "ops/reference/evaluate.h"
#include "runtime/planner/operand.h"

namespace onnxcl::compiler {
namespace {

using ir::Expr;
using ir::ExprOp;
using planner::Operand;
using planner::Site;

bool Rounds(ExprOp op) {
  return (op >= ExprOp::kSqrt && op <= ExprOp::kErf) ||
         (op >= ExprOp::kAdd && op <= ExprOp::kPow) || op == ExprOp::kResult;
}

Expr ReadOf(Tensor tensor, std::vector<Tensor>& tensors) {
  tensors.push_back(std::move(tensor));
  return Expr(ir::ExprNode{.op = ExprOp::kRead,
                           .dtype = ComputeType(tensors.back().dtype()),
                           .index = static_cast<int>(tensors.size()) - 1});
}

Tensor Evaluate(ir::Node node, const Box& box, Span<Tensor> tensors, Span<int64_t> dims) {
  node.shape = ToShape(box.extents);
  node.inputs.resize(tensors.size());
  return reference::Evaluate(node, tensors, dims);
}

// The smallest box that holds those of the storage's `positions` that lie in a site's output.
std::optional<Box> Enclosing(const Operand& output, Span<int64_t> positions) {
  const Extents extents = Actuals(output.shape);
  const Extents strides = Actuals(output.strides);
  std::vector<int> axes = planner::AxisRange(0, output.rank());
  std::erase_if(axes, [&](int axis) { return extents[axis] == 1; });
  std::ranges::sort(axes, std::greater<>(), [&](int axis) { return strides[axis]; });
  Extents at(extents.size());
  std::optional<Box> box;
  for (const int64_t position : positions) {
    int64_t rest = position - output.offset.actual();
    for (const int axis : axes) {
      at[axis] = std::clamp<int64_t>(rest / strides[axis], 0, extents[axis] - 1);
      rest -= at[axis] * strides[axis];
    }
    if (rest != 0) continue;
    if (!box) box = {at, Extents(at.size(), 1)};
    for (const int axis : axes) {
      const int64_t end = std::max(box->origin[axis] + box->extents[axis], at[axis] + 1);
      box->origin[axis] = std::min(box->origin[axis], at[axis]);
      box->extents[axis] = end - box->origin[axis];
    }
  }
  return box;
}

}  // namespace

Tensor KnownAnswer::Of(const Site& site, const Crop& crop) {
  if (site.node.Is<ir::BroadcastOp>()) return Read(site.inputs[0], crop.result);
  std::vector<Tensor> tensors;
  const auto* map = site.node.As<ir::MapOp>();
  Expr formula = map != nullptr ? map->expr : site.node.prologue;
  Expr result;
  if (map == nullptr && !site.node.Is<ir::AppendOp>()) {
    result = ReadOf(Primitive(site, crop), tensors);
    formula = site.node.epilogue;
  }
  const ir::MapOp finish = {
      formula.empty() ? result : Localized(site, formula, crop.result, result, tensors)};
  return Evaluate({.op = finish, .dtype = site.output.dtype}, crop.result, tensors, dims_);
}

Tensor KnownAnswer::Primitive(const Site& site, const Crop& crop) {
  std::vector<Tensor> tensors;
  for (const Box& box : crop.operands) tensors.push_back(Read(site.inputs[tensors.size()], box));
  ir::Node node = {.op = crop.op, .dtype = ir::ResultType(site.node)};
  if (!site.node.prologue.empty()) {
    node.prologue = Localized(site, site.node.prologue, crop.domain, {}, tensors);
    node.domain = ToShape(crop.domain.extents);
  }
  Tensor result = Evaluate(std::move(node), crop.result, tensors, dims_);
  if (noise_.in_results == 0 || !IsFloat(result.dtype())) return result;
  std::vector<double> values = result.ToDoubles();
  double largest = 0;
  for (const double x : values)
    largest = std::isfinite(x) ? std::max(largest, std::abs(x)) : largest;
  for (double& value : values) value += Error(noise_.in_results * largest);
  return Tensor::FromDoubles(result.dtype(), result.extents(), values);
}

// Not by ir::Transform, whose simplifications would hand over some reads twice.
Expr KnownAnswer::Localized(const Site& site, const Expr& formula, const Box& box,
                            const Expr& result, std::vector<Tensor>& tensors) {
  const auto localize = [&](ir::ExprNode node) -> Expr {
    switch (node.op) {
      case ExprOp::kSize:
        return ir::Cast(ir::IntConstant(DType::kInt64, node.size.actual()), node.dtype);
      case ExprOp::kCoordinate:
        return Expr(node) + box.origin[node.index];
      case ExprOp::kRead: {
        const Operand& operand = site.inputs[node.index];
        return ReadOf(Read(operand, Following(box, operand.shape)), tensors);
      }
      case ExprOp::kFetch:
        return FlatFetch(site.inputs[node.index], node, tensors);
      case ExprOp::kCheck:  // Made-up indices may be out of range, and are then clamped.
        return node.operands[1];
      default:
        return node.op == ExprOp::kResult && !result.empty() ? result : Noisy(Expr(node));
    }
  };
  std::unordered_map<const ir::ExprNode*, Expr> done;
  for (const ir::ExprNode* original : ir::PostOrder(formula)) {
    ir::ExprNode node = *original;
    for (Expr& operand : node.operands) operand = done.at(operand.get());
    done[original] = localize(std::move(node));
  }
  return done.at(formula.get());
}

// Straight from the storage, which may be far too large to copy.
Expr KnownAnswer::FlatFetch(const Operand& operand, ir::ExprNode fetch,
                            std::vector<Tensor>& tensors) {
  const Box whole = Box::Whole(operand.shape);
  if (whole.size() == 0) return ReadOf(Tensor(operand.dtype, {}), tensors);
  ComputeSources(operand, whole);
  Expr position = ir::IntConstant(DType::kInt64, operand.offset.actual());
  for (int axis = 0; axis < operand.rank(); ++axis) {
    const Expr at = ir::Cast(fetch.operands[axis], DType::kInt64);
    position =
        position + ir::Clamp(at, 0, whole.extents[axis] - 1) * operand.strides[axis].actual();
  }
  fetch.operands = {position};
  fetch.index = static_cast<int>(tensors.size());
  tensors.push_back(memory_.Flat(operand));
  return Expr(std::move(fetch));
}

void KnownAnswer::ComputeSources(const Operand& operand, const Box& box) {
  for (const Site* source : sites_.first(sites_.size() - 1)) {
    if (source->output.storage != operand.storage) continue;
    const std::optional<Box> needed = Enclosing(source->output, PositionsOf(operand, box));
    if (!needed) continue;
    const Crop crop(*source, *needed);
    memory_.Write(source->output, crop.result, Of(*source, crop));
  }
}

Tensor KnownAnswer::Read(const Operand& operand, const Box& box) {
  ComputeSources(operand, box);
  return memory_.Read(operand, box);
}

Expr KnownAnswer::Noisy(const Expr& x) {
  if (noise_.in_formulas == 0 || !IsFloat(x.dtype()) || !Rounds(x->op)) return x;
  const Expr moved = x * (1 + Error(noise_.in_formulas));
  // A device need not have denormal numbers.
  return ir::Select(ir::Abs(moved) < std::numeric_limits<float>::min(),
                    ir::FloatConstant(x.dtype(), 0), moved);
}

double KnownAnswer::Error(double most) {
  const double fraction = static_cast<double>(random_() >> 40) / (1 << 24);
  return most * (fraction < 0.5 ? fraction - 1 : fraction);
}

}  // namespace onnxcl::compiler
