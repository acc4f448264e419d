#include "ops/cl/map.h"
#include "ops/cl/operators.h"
#include "ops/cl/product.h"

namespace onnxcl::ops {
namespace {

Operand DequantizedWeights(const Context& context, const Site& site, int64_t block) {
  Formula formula;
  const auto per_block = [&](const Operand& operand) {
    return ir::Cast(formula.Fetch(operand, {ir::Coordinate(0) / block, ir::Coordinate(1)}),
                    DType::kFloat32);
  };
  const ir::Expr level = ir::Cast(formula.Read(site.inputs[1]), DType::kFloat32);
  const ir::Expr zero = per_block(site.inputs[3]);
  formula.expr = (level - zero) * per_block(site.inputs[2]);
  return Materialize(context, formula, site.inputs[0].dtype, site.inputs[1].shape);
}

}  // namespace

void EmitMatMul(const Context& context, const Site& site) {
  using Form = ir::MatMulOp::Form;
  const auto& op = *site.node.As<ir::MatMulOp>();
  const Operand b = op.form == Form::kBlockQuantized ? DequantizedWeights(context, site, op.block)
                                                     : site.inputs[1];
  MatrixProduct product = DenseProduct(site.inputs[0], b, Formula::Epilogue(site), site.output);
  product.allow_tf32 = site.node.allow_tf32;
  if (op.form != Form::kInteger) return EmitProduct(context, std::move(product));
  EmitIntegerProduct(context, std::move(product), ZeroPoint(site.node.inputs[2], site.inputs[2]),
                     ZeroPoint(site.node.inputs[3], site.inputs[3]));
}

}  // namespace onnxcl::ops
