#include "ops/cl/elementwise/map.h"
#include "ops/cl/operators.h"
#include "ops/cl/rows/rows.h"

namespace onnxcl::ops {
namespace {

Access Flat(const Operand& operand) {
  return {operand.shape, {planner::AxisRange(0, operand.rank())}};
}

}  // namespace

void EmitScatter(const EmitContext& context, const Site& site) {
  const ir::Combine combine = site.node.As<ir::ScatterOp>()->combine;
  const Operand& data = site.inputs[0];
  const Operand& positions = site.inputs[1];
  const Operand& updates = site.inputs[2];
  const Dim size = Product(data.shape);
  const Dim count = Product(updates.shape);

  const Operand links = context.plan.Temporary(DType::kInt32, {size + count});
  EmitMap(context, {ir::IntConstant(DType::kInt32, -1)}, planner::Sliced(links, 0, 0, size),
          "fill");

  Kernel link = context.NewKernel("elementwise/scatter_link");
  link.Int("size", size);
  link.Output("links", links);
  link.Load("load_position", Formula::Of(positions), Flat(positions));
  context.LaunchItems(link, {"scatter_link"}, count);

  Kernel apply = context.NewKernel("elementwise/scatter_apply");
  apply.DefineType("T", data.dtype);
  apply.Define("REPLACES", combine == ir::Combine::kReplace ? 1 : 0);
  if (combine != ir::Combine::kReplace) DefineCombination(apply, combine, data.dtype);
  apply.Int("size", size);
  apply.Input("links", links);
  apply.Load("load_data", Formula::Of(data), Flat(data));
  apply.Load("load_update", Formula::Of(updates), Flat(updates));
  apply.Store("store", Formula::Epilogue(site), site.output, Flat(site.output));
  context.LaunchItems(apply, {"scatter_apply"}, size);
}

}  // namespace onnxcl::ops
