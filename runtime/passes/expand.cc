#include "runtime/ir/rewrite.h"
#include "runtime/passes/passes.h"

namespace onnxcl::passes {

void ExpandQuantization(ir::Graph& graph) {
  ir::Rewrite(graph, [](ir::Builder& builder, ir::Value node) -> ir::Value {
    if (!node->Is<ir::QuantizeOp>() && !node->Is<ir::DequantizeOp>()) return nullptr;
    return builder.Map(node->dtype, node->shape, ir::QuantizationFormula(*node));
  });
}

}  // namespace onnxcl::passes
