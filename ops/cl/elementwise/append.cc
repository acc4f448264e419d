#include "ops/cl/elementwise/append.h"

#include <algorithm>

namespace onnxcl::ops {

NewEntries::NewEntries(const Site& site)
    : value(Formula::Prologue(site)), domain(site.node.domain) {
  const ir::AppendOp& op = *site.node.As<ir::AppendOp>();
  axis = op.axis;
  start = op.start;
  wraps = op.wraps;
  if (op.has_starts) starts = site.inputs[op.has_past ? 1 : 0];
}

void EmitAppend(const EmitContext& context, const Site& site) {
  const NewEntries entries(site);
  const int axis = entries.axis;
  const int batch_rank = std::min(axis, 1);
  const std::vector<Axes> groups = {planner::AxisRange(0, batch_rank),
                                    planner::AxisRange(batch_rank, axis - batch_rank),
                                    {axis},
                                    planner::AxisRange(axis + 1, site.output.rank() - axis - 1)};
  const auto extent = [&](int group) {
    return Product(planner::Pick(entries.domain, groups[group]));
  };
  const Dim length = extent(3);
  const int width = context.VectorWidth(length, Bits(site.output.dtype));
  const bool whole = length.IsMultipleOf(width);

  Kernel kernel = context.NewKernel("elementwise/append");
  kernel.Define("WIDTH", width);
  kernel.Define("HAS_STARTS", entries.starts ? 1 : 0);
  kernel.Int("length", length);
  kernel.Int("first", entries.start);
  kernel.Int("extent", site.output.shape[axis]);
  kernel.Divisor("entry_vectors", CeilDiv(length, width));
  kernel.Divisor("entries", extent(2));
  kernel.Divisor("runs", extent(1));
  if (entries.starts) {
    kernel.Load("load_start", Formula::Of(*entries.starts), {entries.starts->shape, {{0}}});
  }
  kernel.Load("load", entries.value, {entries.domain, groups, width, whole});
  kernel.Store("store", {ir::Result(entries.value.expr.dtype())}, site.output,
               {site.output.shape, groups, width, whole});
  context.LaunchItems(kernel, {"append", {{"width", width}}},
                      extent(0) * extent(1) * extent(2) * CeilDiv(length, width));
}

}  // namespace onnxcl::ops
