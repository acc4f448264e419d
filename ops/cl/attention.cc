#include "ops/cl/operators.h"
#include "ops/cl/product.h"
#include "ops/cl/rows.h"

namespace onnxcl::ops {
namespace {

void EmitInSteps(const Context& context, const Site& site) {
  const Operand& q = site.inputs[0];
  const Operand& v = site.inputs[2];
  Shape domain = site.output.shape;
  domain.back() = site.inputs[1].shape.back();
  const ir::Expr result = ir::Result(DType::kFloat32);

  const Operand scores = context.plan.Temporary(DType::kFloat32, domain);
  MatrixProduct first = DenseProduct(q, site.inputs[1], {result}, scores);
  first.allow_tf32 = site.node.allow_tf32;
  EmitProduct(context, std::move(first));

  Formula score{site.node.prologue.empty() ? result : site.node.prologue, site.inputs};
  score.ReplaceResult(score.Read(scores));
  const Operand weights = context.plan.Temporary(v.dtype, domain);
  const bool nan_is_zero = site.node.As<ir::AttentionOp>()->nan_is_zero;
  EmitSoftmax(context, {score, domain, {site.output.rank() - 1}}, false,
              {nan_is_zero ? ir::Select(ir::IsNan(result), 0, result) : result}, weights);

  MatrixProduct second = DenseProduct(weights, v, Formula::Epilogue(site), site.output);
  second.allow_tf32 = site.node.allow_tf32;
  EmitProduct(context, std::move(second));
}

}  // namespace

void EmitAttention(const Context& context, const Site& site) { EmitInSteps(context, site); }

}  // namespace onnxcl::ops
