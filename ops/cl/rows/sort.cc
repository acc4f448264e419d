#include "ops/cl/operators.h"

namespace onnxcl::ops {

void EmitSort(const EmitContext& context, const Site& site) {
  // Short runs are compared one against one; longer ones are searched, fewer at a time.
  constexpr int64_t kFirstRun = 32;
  constexpr int64_t kWays = 8;
  const auto& op = *site.node.As<ir::SortOp>();
  const Operand& keys = site.inputs[0];
  const Dim length = keys.shape[op.axis];
  Axes others = planner::AxisRange(0, keys.rank());
  std::erase(others, op.axis);
  Axes order = others;
  order.push_back(op.axis);

  std::optional<Operand> previous;
  for (int64_t run = 1;;) {
    const int64_t merged = run == 1 ? kFirstRun : std::min(run * kWays, (int64_t{1} << 31) - 1);
    const bool is_last = length <= merged;
    const Operand result =
        is_last ? site.output : context.plan.Temporary(DType::kInt32, keys.shape, order, false);
    Kernel kernel = context.NewKernel("rows/sort");
    kernel.DefineType("T", keys.dtype);
    kernel.Define("DESCENDING", op.descending ? 1 : 0);
    kernel.Define("FIRST_PASS", previous ? 0 : 1);
    kernel.Divisor("row_length", length);
    kernel.Int("run", run);
    kernel.Int("merged", merged);
    kernel.Int("wanted", site.output.shape[op.axis]);
    if (previous) kernel.Input("previous", *previous);
    kernel.Load("load", Formula::Of(keys), {keys.shape, {others, {op.axis}}});
    kernel.Store("store", {ir::Result(DType::kInt32)}, result, {result.shape, {others, {op.axis}}});
    context.LaunchItems(kernel, {"sort"}, Product(keys.shape));
    if (is_last) return;
    previous = result;
    run = merged;
  }
}

}  // namespace onnxcl::ops
