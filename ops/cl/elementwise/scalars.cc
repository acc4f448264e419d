#include "ops/cl/elementwise/scalars.h"

#include <algorithm>

#include "ops/cl/elementwise/map.h"

namespace onnxcl::ops {
namespace {

using ir::ExprOp;

// Every work-item repeats the numbers' formulas, which past these costs more than a launch.
constexpr int64_t kMostElements = 1 << 20;
constexpr size_t kMostFormulaParts = 32;
// Their operands must fit the kernel's arguments too.
constexpr size_t kMostInputs = 4;

bool OnlyReads(const ir::Expr& formula) {
  return !ir::UsesPositions(formula) && !ir::Contains(formula, ExprOp::kCheck);
}

ir::Value BeforeViews(ir::Value value) {
  while (value->is_view()) value = value->inputs[0];
  return value;
}

bool IsCheapScalar(ir::Value value) {
  const auto* map = value->As<ir::MapOp>();
  return map != nullptr && !value->is_constant && Same(value->size(), 1) &&
         !IsPacked(value->dtype) && value->inputs.size() <= kMostInputs && OnlyReads(map->expr) &&
         ir::PostOrder(map->expr).size() <= kMostFormulaParts;
}

// Over no axes, so that it broadcasts to any.
Operand AsScalar(Operand operand) {
  operand.shape.clear();
  operand.strides.clear();
  return operand;
}

}  // namespace

std::vector<ir::Value> ClaimScalars(const ir::Node& map) {
  const auto* op = map.As<ir::MapOp>();
  if (op == nullptr || map.is_constant || map.numerics.is_half() || Same(map.size(), 1) ||
      map.size().nominal() > kMostElements || map.inputs.size() > kMostInputs ||
      IsPacked(map.dtype) || !OnlyReads(op->expr)) {
    return {};
  }
  std::vector<ir::Value> scalars;
  for (ir::Value input : map.inputs) {
    ir::Value source = BeforeViews(input);
    if (source->dtype != input->dtype) return {};
    if (IsCheapScalar(source) && std::ranges::count(scalars, source) == 0)
      scalars.push_back(source);
  }
  // One that another reads must be in memory first.
  const std::vector<ir::Value> all = scalars;
  std::erase_if(scalars, [&](ir::Value scalar) {
    return std::ranges::any_of(all, [&](ir::Value other) {
      return std::ranges::count(other->inputs, scalar, BeforeViews) > 0;
    });
  });
  if (scalars.size() > kMostSideResults) scalars.resize(kMostSideResults);
  return scalars;
}

void EmitMapWithScalars(const EmitContext& context, const Site& site) {
  Formula formula = {site.node.As<ir::MapOp>()->expr, site.inputs};
  std::vector<SideResult> results;
  for (const Site& scalar : site.claimed) {
    SideResult& result = results.emplace_back(
        SideResult{{scalar.node.As<ir::MapOp>()->expr, {}}, AsScalar(scalar.output)});
    for (const Operand& input : scalar.inputs) result.formula.inputs.push_back(AsScalar(input));
    const ir::Expr value = ir::Cast(formula.Include(result.formula), scalar.output.dtype);
    formula.expr = ir::Transform(formula.expr, [&](const ir::Expr& x) {
      const bool reads_it = x->op == ExprOp::kRead && x->index < std::ssize(site.inputs) &&
                            BeforeViews(site.node.inputs[x->index]) == &scalar.node;
      return reads_it ? value : ir::Expr();
    });
  }
  EmitMap(context, formula, site.output, "map", results);
}

}  // namespace onnxcl::ops
