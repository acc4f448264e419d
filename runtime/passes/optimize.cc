#include "runtime/passes/optimize.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "runtime/base/error.h"
#include "runtime/ir/rewrite.h"

namespace onnxcl::passes {

std::vector<std::string> PassNames() { return {}; }

void CheckPassNames(const std::vector<std::string>& names) {
  const std::vector<std::string> known = PassNames();
  for (const std::string& name : names) {
    if (name == "all" || std::find(known.begin(), known.end(), name) != known.end()) continue;
    Fail(ErrorKind::kInvalidInput, "there is no pass named '", name, "'; the passes are ",
         absl::StrJoin(known, ", "), " and all");
  }
}

void Optimize(ir::Graph& graph, const ModelOptions& options) {
  CheckPassNames(options.disabled_passes);
  ir::Rewrite(graph, [](ir::Builder& builder, ir::Value node) -> ir::Value {
    if (!node->Is<ir::QuantizeOp>() && !node->Is<ir::DequantizeOp>()) return nullptr;
    return builder.Map(node->dtype, node->shape, ir::QuantizationFormula(*node));
  });
}

}  // namespace onnxcl::passes
