#include "ops/cl/attention/operands.h"

#include <algorithm>

namespace onnxcl::ops {

Shape ScoreShape(const Site& site) {
  Shape shape = site.output.shape;
  shape.back() = site.inputs[1].shape.back();
  return shape;
}

Formula Score(const Site& site) {
  return {site.node.prologue.empty() ? ir::Result(DType::kFloat32) : site.node.prologue,
          site.inputs};
}

Operand KeysAsRows(const Site& site) {
  Axes order = planner::AxisRange(0, site.output.rank());
  std::swap(order.back(), order.end()[-2]);
  return planner::Transposed(site.inputs[1], order);
}

bool CanFuse(const Site& site, DType dtype) {
  const auto has_type = [dtype](const Operand& x) { return x.dtype == dtype; };
  const auto fits = [](Dim depth) {
    return depth.is_constant() && depth.hint() >= 1 && depth.hint() <= kLargestFusedHead;
  };
  return std::all_of(site.inputs.begin(), site.inputs.begin() + 3, has_type) &&
         fits(site.inputs[0].shape.back()) && fits(site.output.shape.back());
}

void AddMatrixAddresses(Kernel& kernel, const Site& site, const QueryAxes& axes,
                        const std::string& name, const Operand& matrix) {
  Shape shape = site.output.shape;
  std::copy_n(matrix.shape.end() - 2, 2, shape.end() - 2);
  kernel.Int(name + "_pitch", matrix.strides.end()[-2]);
  kernel.Offset(name + "_batch", planner::Broadcasted(matrix, shape), axes.batch);
}

void AddSoftmax(Kernel& kernel, const Site& site, const QueryAxes& axes, int store_width) {
  const ir::AttentionOp& op = *site.node.As<ir::AttentionOp>();
  const Dim columns = site.output.shape.back();
  const std::vector<Axes> groups = {axes.batch, axes.query, {site.output.rank() - 1}};
  kernel.Define("NAN_IS_ZERO", op.nan_is_zero ? 1 : 0);
  kernel.Define("HAS_RANGE", op.has_range ? 1 : 0);
  kernel.Define("HAS_SINK", op.has_sink ? 1 : 0);
  kernel.Int("keys", site.inputs[1].shape.back());
  kernel.Int("columns", columns);
  Shape domain = site.output.shape;
  domain.back() = 2;
  if (op.has_range) kernel.Load("range", Formula::Of(site.inputs[3]), {domain, groups});
  domain.back() = 1;
  if (op.has_sink) {
    kernel.Load("sink", Formula::Of(site.inputs[op.operand_count() - 1]),
                {domain, {axes.batch, axes.query}});
  }
  kernel.Store("store", Formula::Epilogue(site), site.output,
               {site.output.shape, groups, store_width, columns.IsMultipleOf(store_width)});
}

void AddScore(Kernel& kernel, const Site& site, const QueryAxes& axes, int width) {
  const Shape domain = ScoreShape(site);
  kernel.Load("score", Score(site),
              {domain, {axes.batch, axes.query, {site.output.rank() - 1}}, width, width == 1});
  kernel.set_flops(Product(domain) * (site.inputs[0].shape.back() + site.output.shape.back()) * 2);
}

}  // namespace onnxcl::ops
