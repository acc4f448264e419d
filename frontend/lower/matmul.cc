#include <cmath>

#include "frontend/lower/common.h"
#include "frontend/lower/families.h"

namespace onnxcl::frontend {
namespace {

Value Multiply(Builder& builder, Value a, Value b) {
  return WithVectorsAsMatrices(
      builder, a, b, [&](Value left, Value right) { return builder.MatMul(left, right); });
}

void MatMul(LoweringContext& c) { c.Output(Multiply(c.builder, c.input(0), c.input(1))); }

Value Operand(LoweringContext& c, int index, const char* transposes) {
  Value x = c.input(index);
  return c.node.Flag(transposes) && x->rank() > 1 ? c.builder.SwapAxes(x, -1, -2) : x;
}

Expr Scaled(LoweringContext& c, Value x, const char* attribute) {
  const float factor = c.node.Float(attribute, 1);
  ONNXCL_SUPPORTED(IsFloat(x->dtype) || factor == std::floor(factor), "a fractional ", attribute,
                   " is not supported for integers");
  return Read(x) * factor;
}

void Gemm(LoweringContext& c) {
  RequireRank(c.input(0), 2, "A");
  RequireRank(c.input(1), 2, "B");
  Value product = c.builder.MatMul(Operand(c, 0, "transA"), Operand(c, 1, "transB"));
  Expr result = Scaled(c, product, "alpha");
  if (c.has_input(2) && c.node.Float("beta", 1) != 0)
    result = result + Scaled(c, c.input(2), "beta");
  c.Output(c.builder.Map(product->dtype, product->shape, result));
}

void FusedMatMul(LoweringContext& c) {
  Value product = Multiply(c.builder, Operand(c, 0, "transA"), Operand(c, 1, "transB"));
  c.Output(c.builder.Map(product->dtype, Scaled(c, product, "alpha")));
}

}  // namespace

OpRows MatMulOps() {
  return {
      Device("MatMul", 1, MatMul).Inputs(2),
      Device("Gemm", 1, Gemm, "alpha beta broadcast transA transB").Inputs(3),
      Device("FusedMatMul", 1, FusedMatMul, "alpha transA transB transBatchA=0 transBatchB=0")
          .Inputs(2)
          .In(kMicrosoftDomain),
  };
}

}  // namespace onnxcl::frontend
