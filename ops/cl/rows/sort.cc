#include <algorithm>

#include "ops/cl/operators.h"

namespace onnxcl::ops {
namespace {

// Single elements are compared one against one; longer runs are searched, fewer at a time.
constexpr int64_t kFirstWays = 32;
constexpr int64_t kWays = 8;
// Where a work-item takes a whole run: the most that it holds, and the run, which is long enough
// for insertions to be few.
constexpr int64_t kMostSelected = 128;
constexpr int64_t kSelectedRun = 1 << 14;
constexpr int64_t kLongestRun = (int64_t{1} << 31) - 1;

}  // namespace

void EmitSort(const EmitContext& context, const Site& site) {
  const auto& op = *site.node.As<ir::SortOp>();
  const Operand& keys = site.inputs[0];
  const Dim length = keys.shape[op.axis];
  const Dim wanted = site.output.shape[op.axis];
  Axes others = planner::AxisRange(0, keys.rank());
  std::erase(others, op.axis);
  Axes order = others;
  order.push_back(op.axis);
  const Dim rows = Product(planner::Pick(keys.shape, others));
  const auto kept_of = [&](int64_t run) { return std::min<Dim>(wanted, run); };

  std::optional<Operand> previous;
  for (int64_t run = 1;;) {
    const bool selects = !previous && !context.policy().items_cooperate && wanted <= kMostSelected;
    const int64_t ways = selects ? kSelectedRun : previous ? kWays : kFirstWays;
    const int64_t merged = std::min(run * ways, kLongestRun);
    const bool is_last = length <= merged;
    Shape shape = keys.shape;
    shape[op.axis] = CeilDiv(length, merged) * kept_of(merged);
    const Operand result =
        is_last ? site.output : context.plan.Temporary(DType::kInt32, shape, order, false);

    Kernel kernel = context.NewKernel(selects ? "rows/select" : "rows/sort");
    kernel.DefineType("T", keys.dtype);
    kernel.Define("DESCENDING", op.descending ? 1 : 0);
    kernel.Int("row_length", length);
    kernel.Int("run", selects ? merged : run);
    const Dim runs = CeilDiv(length, selects ? merged : run);
    kernel.Divisor("runs", runs);
    if (selects) {
      kernel.Define("MOST_KEPT", kMostSelected);
      kernel.Int("kept", wanted);
    } else {
      kernel.Define("FIRST_PASS", previous ? 0 : 1);
      kernel.Divisor("kept", kept_of(run));
      kernel.Int("ways", ways);
      kernel.Int("merged_kept", kept_of(merged));
      if (previous) kernel.Input("previous", *previous);
    }
    kernel.Load("load", Formula::Of(keys), {keys.shape, {others, {op.axis}}});
    kernel.Store("store", {ir::Result(DType::kInt32)}, result, {result.shape, {others, {op.axis}}});
    context.LaunchItems(kernel, {"sort"}, rows * runs * kept_of(run));
    if (is_last) return;
    previous = result;
    run = merged;
  }
}

}  // namespace onnxcl::ops
