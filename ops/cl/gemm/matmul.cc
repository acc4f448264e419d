#include "ops/cl/gemm/block_quantized.h"
#include "ops/cl/gemm/gemm.h"
#include "ops/cl/gemm/zero_points.h"
#include "ops/cl/operators.h"

namespace onnxcl::ops {

void EmitMatMul(const EmitContext& context, const Site& site) {
  using Form = ir::MatMulOp::Form;
  const auto& op = *site.node.As<ir::MatMulOp>();
  Gemm gemm = DenseGemm(site.inputs[0], site.inputs[1], Formula::Epilogue(site), site.output);
  gemm.numerics = context.Numerics();
  if (op.form != Form::kInteger) gemm.matmul = &site;
  if (op.form == Form::kBlockQuantized) return EmitBlockQuantizedGemm(context, std::move(gemm));
  if (op.form != Form::kInteger) return EmitGemm(context, std::move(gemm));
  EmitIntegerGemm(context, std::move(gemm), ZeroPoint(site.node.inputs[2], site.inputs[2]),
                  ZeroPoint(site.node.inputs[3], site.inputs[3]));
}

}  // namespace onnxcl::ops
