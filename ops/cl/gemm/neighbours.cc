#include "ops/cl/gemm/neighbours.h"

#include <algorithm>

namespace onnxcl::ops {
namespace {

using ir::Expr;
using ir::ExprOp;

bool HasResult(const Expr& x) { return ir::Contains(x, ExprOp::kResult); }

bool Accesses(const Expr& x, ExprOp how, int input) {
  return std::ranges::any_of(ir::PostOrder(x), [&](const ir::ExprNode* part) {
    return part->op == how && part->index == input;
  });
}

bool IsTwin(const ir::Node& matmul, const ir::Node& other) {
  const auto& op = *matmul.As<ir::MatMulOp>();
  const auto* twin = other.As<ir::MatMulOp>();
  return twin != nullptr && twin->form == op.form && twin->block == op.block &&
         other.inputs[0] == matmul.inputs[0] && other.inputs[1]->is_constant &&
         other.inputs[1]->dtype == matmul.inputs[1]->dtype &&
         SameShape(other.inputs[1]->shape, matmul.inputs[1]->shape) &&
         other.dtype == matmul.dtype && IsFloat(other.dtype) &&
         other.numerics.is_half() == matmul.numerics.is_half();
}

std::optional<GatedEpilogue> Factored(const Expr& epilogue, int gate) {
  const Expr result = ir::Result(DType::kFloat32);
  const auto reads_gate = [&](const Expr& x) { return Accesses(x, ExprOp::kRead, gate); };
  GatedEpilogue parts{gate};
  int products = 0;
  const auto without_product = [&](const Expr& stand_in) {
    products = 0;
    return ir::Transform(epilogue, [&](const Expr& x) -> Expr {
      for (int side = 0; x->op == ExprOp::kMul && x.dtype() == result.dtype() && side < 2; ++side) {
        const Expr& own = x->operands[side];
        const Expr& other = x->operands[1 - side];
        if (!HasResult(own) || reads_gate(own) || HasResult(other) || !reads_gate(other)) continue;
        parts.own_factor = own;
        parts.gate_factor = other;
        ++products;
        return stand_in;
      }
      return {};
    });
  };
  const Expr remainder = without_product(ir::Cast(ir::Coordinate(0), DType::kFloat32));
  if (products != 1 || HasResult(remainder) || reads_gate(remainder) ||
      Accesses(epilogue, ExprOp::kFetch, gate)) {
    return std::nullopt;
  }
  parts.rest = without_product(result);
  parts.gate_factor = ir::Transform(parts.gate_factor, [&](const Expr& x) {
    return x->op == ExprOp::kRead && x->index == gate ? result : Expr();
  });
  return parts;
}

Expr AsMultiple(const Expr& x) {
  if (x->op == ExprOp::kResult) return x;
  if (x->op == ExprOp::kNarrow && x->index == static_cast<int>(DType::kFloat16)) {
    return AsMultiple(x->operands[0]);
  }
  if (x->op != ExprOp::kMul) return {};
  const int side = HasResult(x->operands[0]) ? 0 : 1;
  const Expr& factor = x->operands[1 - side];
  const Expr multiple = HasResult(factor) ? Expr() : AsMultiple(x->operands[side]);
  return multiple.empty() ? multiple : multiple * factor;
}

}  // namespace

std::optional<GatedEpilogue> FindGate(const ir::Node& matmul) {
  for (int i = 2; i < matmul.inputs.size() && !matmul.epilogue.empty(); ++i) {
    if (matmul.inputs[i]->uses != 1 || !IsTwin(matmul, *matmul.inputs[i])) continue;
    if (auto parts = Factored(matmul.epilogue, i)) return parts;
  }
  return std::nullopt;
}

ir::Value FindNorm(const ir::Node& matmul, int readers) {
  ir::Value source = matmul.inputs[0];
  for (; source->uses == readers && source->Is<ir::ReshapeOp>(); readers = 1) {
    source = source->inputs[0];
  }
  const auto* norm = source->As<ir::NormOp>();
  const bool fits = norm != nullptr && source->uses == readers && !source->is_constant &&
                    !norm->center && norm->axes == std::vector<int>{source->rank() - 1} &&
                    Same(source->shape.back(), matmul.inputs[0]->shape.back()) &&
                    ir::ResultType(*source) == DType::kFloat32 && !GainOf(*source).empty();
  return fits ? source : nullptr;
}

ir::Expr GainOf(const ir::Node& norm) {
  return norm.epilogue.empty() ? ir::Result(DType::kFloat32) : AsMultiple(norm.epilogue);
}

}  // namespace onnxcl::ops
