#include "ops/codegen/index_space.h"

#include <algorithm>

#include "ops/codegen/kernel.h"
#include "runtime/planner/operand.h"

namespace onnxcl::ops {

IndexSpace::IndexSpace(const Formula& formula, const Operand* output, const Shape& domain)
    : domain_(domain), has_coordinate_(domain.size()) {
  if (output != nullptr) operands_.push_back(*output);
  for (const ir::ExprNode* part : ir::PostOrder(formula.expr)) {
    if (part->op == ir::ExprOp::kCoordinate) has_coordinate_[part->index] = true;
    if (part->op == ir::ExprOp::kRead) {
      operands_.push_back(planner::Broadcasted(formula.inputs[part->index], domain));
    }
  }
}

std::vector<Run> IndexSpace::Merge(const Axes& axes) const {
  std::vector<Run> runs;
  for (const int axis : axes) {
    if (Same(domain_[axis], 1)) continue;
    const auto continues = [&](const Operand& operand) {
      return Same(operand.strides[runs.back().inner()], operand.strides[axis] * domain_[axis]);
    };
    if (!runs.empty() && !has_coordinate_[axis] && !has_coordinate_[runs.back().inner()] &&
        std::all_of(operands_.begin(), operands_.end(), continues)) {
      runs.back().axes.push_back(axis);
      runs.back().extent *= domain_[axis];
    } else {
      runs.push_back({{axis}, domain_[axis]});
    }
  }
  return runs;
}

Axes InnermostRun(const Formula& formula, const Operand* output, const Shape& domain,
                  const Axes& axes) {
  const std::vector<Run> runs = IndexSpace(formula, output, domain).Merge(axes);
  return runs.empty() ? Axes() : runs.back().axes;
}

}  // namespace onnxcl::ops
