#include "ops/cl/gemm/tied_tables.h"

#include <utility>

#include "ops/cl/elementwise/map.h"
#include "ops/cl/gemm/block_weights.h"
#include "ops/cl/gemm/gemm.h"

namespace onnxcl::ops {
namespace {

// Null unless the value shows a constant, as it is or converted.
const std::byte* DataUnder(ir::Value value) {
  while (value->is_view() || (value->Is<ir::MapOp>() && value->inputs.size() == 1)) {
    value = value->inputs[0];
  }
  const auto* constant = value->As<ir::ConstantOp>();
  return constant != nullptr ? constant->tensor.data() : nullptr;
}

}  // namespace

void TiedTables::Note(const ir::Node& node) {
  if (const auto* map = node.As<ir::MapOp>(); map != nullptr && !node.is_constant) {
    for (const ir::ExprNode* part : ir::PostOrder(map->expr)) {
      if (part->op == ir::ExprOp::kFetch) looked_up_.insert(DataUnder(node.inputs[part->index]));
    }
  }
  const auto* matmul = node.As<ir::MatMulOp>();
  if (matmul == nullptr || matmul->form != ir::MatMulOp::Form::kBlockQuantized) return;
  if (!node.inputs[1]->Is<ir::TransposeOp>()) return;
  const auto* table = node.inputs[1]->inputs[0]->As<ir::ConstantOp>();
  if (table != nullptr) products_.emplace(table->tensor.data(), &node);
}

const ir::Node* TiedTables::ProductOf(const ir::Node& table) const {
  const auto* constant = table.As<ir::ConstantOp>();
  const auto found = constant ? products_.find(constant->tensor.data()) : products_.end();
  if (found == products_.end()) return nullptr;
  const ir::Node& weights = *found->second->inputs[1]->inputs[0];
  return weights.dtype == table.dtype && SameShape(weights.shape, table.shape) ? found->second
                                                                               : nullptr;
}

bool TiedTables::TryEmit(const EmitContext& context, const Site& site) const {
  return TryEmitLookup(context, site) || TryEmitProduct(context, site);
}

bool TiedTables::TryEmitProduct(const EmitContext& context, const Site& site) const {
  const auto* matmul = site.node.As<ir::MatMulOp>();
  if (matmul == nullptr || matmul->form != ir::MatMulOp::Form::kPlain) return false;
  const std::byte* table = DataUnder(site.node.inputs[1]);
  if (table == nullptr || !looked_up_.contains(table)) return false;
  Gemm gemm = DenseGemm(site.inputs[0], site.inputs[1], Formula::Epilogue(site), site.output);
  gemm.numerics = context.Numerics();
  gemm.matmul = &site;
  gemm.b.is_constant = false;
  gemm.b_is_tied = true;
  EmitGemm(context, std::move(gemm));
  return true;
}

bool TiedTables::TryEmitLookup(const EmitContext& context, const Site& site) const {
  const auto* map = site.node.As<ir::MapOp>();
  if (map == nullptr || products_.empty()) return false;
  Formula formula{.inputs = site.inputs};
  formula.expr = ir::Transform(map->expr, [&](const ir::Expr& x) -> ir::Expr {
    const ir::Node* product =
        x->op == ir::ExprOp::kFetch ? ProductOf(*site.node.inputs[x->index]) : nullptr;
    if (product == nullptr) return {};
    const Operand& table = site.inputs[x->index];
    const auto clamped = [&](int axis) {
      const ir::Expr last = ir::Size(table.shape[axis] - 1, DType::kInt64);
      return Cast(Clamp(Cast(x->operands[axis], DType::kInt64), 0, last), DType::kInt32);
    };
    // The same packing as the product's, so the two share its result.
    const BlockLevels levels(context, planner::Transposed(table, {1, 0}), BlockOf(*product));
    const ir::Expr level = levels.UnsignedLevel(formula, clamped(1), clamped(0));
    return Cast(Cast(level, DType::kInt32) - levels.bias, x.dtype());
  });
  if (formula.inputs.size() == site.inputs.size()) return false;
  EmitMap(context, formula, site.output);
  return true;
}

}  // namespace onnxcl::ops
