#include <algorithm>
#include <cmath>

#include "frontend/lower/activation.h"
#include "frontend/lower/common.h"
#include "frontend/lower/families.h"

namespace onnxcl::frontend {
namespace {

Value Multiply(Builder& builder, Value a, Value b) {
  return WithVectorsAsMatrices(
      builder, a, b, [&](Value left, Value right) { return builder.MatMul(left, right); });
}

void MatMul(LoweringContext& c) { c.Output(Multiply(c.builder, c.input(0), c.input(1))); }

// `letter` ends the names of the operand's attributes.
Value Operand(LoweringContext& c, int index, const std::string& letter) {
  Value x = c.input(index);
  if (c.node.Flag("transBatch" + letter)) {
    RequireRankAtLeast(x, 3, "an operand whose batch is transposed");
    std::vector<int> order = AxisRange(0, x->rank());
    std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    x = c.builder.Transpose(x, order);
  }
  return c.node.Flag("trans" + letter) && x->rank() > 1 ? c.builder.SwapAxes(x, -1, -2) : x;
}

Expr Scaled(LoweringContext& c, Value x, const char* attribute) {
  const float factor = c.node.Float(attribute, 1);
  ONNXCL_SUPPORTED(IsFloat(x->dtype) || factor == std::floor(factor), "a fractional ", attribute,
                   " is not supported for integers");
  return Read(x) * factor;
}

void Gemm(LoweringContext& c) {
  RequireRankAtLeast(c.input(0), 1, "A");
  RequireRank(c.input(1), 2, "B");
  Value product = Multiply(c.builder, Operand(c, 0, "A"), Operand(c, 1, "B"));
  Expr result = Scaled(c, product, "alpha");
  if (c.has_input(2) && c.node.Float("beta", 1) != 0)
    result = result + Scaled(c, c.input(2), "beta");
  c.Output(WithFusedActivation(c, c.builder.Map(product->dtype, product->shape, result)));
}

void FusedMatMul(LoweringContext& c) {
  Value product = Multiply(c.builder, Operand(c, 0, "A"), Operand(c, 1, "B"));
  c.Output(c.builder.Map(product->dtype, Scaled(c, product, "alpha")));
}

void GemmFastGelu(LoweringContext& c) {
  Value product = Multiply(c.builder, c.input(0), c.input(1));
  const Expr x = c.has_input(2) ? Read(product) + Read(c.input(2)) : Read(product);
  c.Output(c.builder.Map(product->dtype, product->shape, TanhGelu(x)));
}

}  // namespace

OpRows MatMulOps() {
  return {
      Device("MatMul", 1, MatMul).Inputs(2),
      Device("Gemm", 1, Gemm, "alpha beta broadcast transA transB").Inputs(3),
      Device(
          "FusedGemm", 1, Gemm,
          "activation activation_alpha activation_beta activation_gamma alpha beta transA transB")
          .Inputs(3)
          .CheckedBy(CheckFusedActivation)
          .In(kMicrosoftDomain),
      Device("GemmFastGelu", 1, GemmFastGelu).Inputs(3).In(kMicrosoftDomain),
      Device("TransposeMatMul", 1, FusedMatMul, "alpha transA transB")
          .Inputs(2)
          .In(kMicrosoftDomain),
      Device("FusedMatMul", 1, FusedMatMul, "alpha transA transB transBatchA transBatchB")
          .Inputs(2)
          .In(kMicrosoftDomain),
  };
}

}  // namespace onnxcl::frontend
