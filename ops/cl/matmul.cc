#include "ops/cl/block_quantized.h"
#include "ops/cl/operators.h"
#include "ops/cl/product.h"

namespace onnxcl::ops {

void EmitMatMul(const Context& context, const Site& site) {
  using Form = ir::MatMulOp::Form;
  const auto& op = *site.node.As<ir::MatMulOp>();
  MatrixProduct product =
      DenseProduct(site.inputs[0], site.inputs[1], Formula::Epilogue(site), site.output);
  product.allow_tf32 = site.node.allow_tf32;
  if (op.form == Form::kBlockQuantized) {
    return EmitBlockQuantizedProduct(context, std::move(product), site.inputs[2], site.inputs[3],
                                     op.block);
  }
  if (op.form != Form::kInteger) return EmitProduct(context, std::move(product));
  EmitIntegerProduct(context, std::move(product), ZeroPoint(site.node.inputs[2], site.inputs[2]),
                     ZeroPoint(site.node.inputs[3], site.inputs[3]));
}

}  // namespace onnxcl::ops
