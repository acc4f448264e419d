#include "ops/cl/gemm/left_operand.h"

#include <algorithm>
#include <numeric>

#include "ops/cl/elementwise/map.h"
#include "ops/cl/gemm/epilogue.h"
#include "ops/cl/window/window.h"
#include "ops/codegen/c_text.h"
#include "ops/codegen/index_space.h"

namespace onnxcl::ops {
namespace {

using ir::Expr;
using planner::AxisRange;

// [taps..., N, output's spatial axes...]: the offset in `a` of each run, or -1 in the padding.
Operand OffsetTable(const EmitContext& context, const Gemm& gemm, const Operand& a) {
  const ir::Window& window = *gemm.window;
  const int rank = static_cast<int>(window.size.size());
  Shape shape = ToShape(window.size);
  for (const int axis : gemm.row_axes) shape.push_back(gemm.output.shape[axis]);
  Expr offset = ir::Coordinate(rank) * ir::Size(a.strides[gemm.batch_rank]);
  Expr inside;
  for (int i = 0; i < rank; ++i) {
    const int axis = gemm.batch_rank + 1 + i;
    const Expr at = ir::Coordinate(rank + 1 + i) * ir::Size(window.strides[i]) +
                    ir::Coordinate(i) * ir::Size(window.dilations[i]) -
                    ir::Size(window.pads_begin[i]);
    const Expr exists = (at >= 0) & (at < ir::Size(a.shape[axis]));
    inside = inside.empty() ? exists : inside & exists;
    offset = offset + at * ir::Size(a.strides[axis]);
  }
  return Materialize(context, {ir::Select(inside, offset, -1)}, DType::kInt32, shape,
                     "offset_table");
}

void AddDenseRows(Kernel& kernel, const Gemm& gemm, const Operand& a, bool shares_program) {
  const Axes axes = AxisRange(gemm.batch_rank, a.rank() - gemm.batch_rank - 1);
  std::vector<Run> runs = IndexSpace({}, &a, a.shape).Merge(axes);
  if (!shares_program || runs.size() > 3) {
    kernel.Define("ROWS_FROM", "DENSE");
    kernel.Offset("a_row", a, axes);
    return;
  }
  kernel.Define("ROWS_FROM", "STRIDED");
  runs.insert(runs.begin(), 3 - runs.size(), {{}, 1});
  const auto stride = [&](const Run& run) {
    return run.axes.empty() ? Dim(0) : a.strides[run.inner()];
  };
  kernel.Int("a_image", stride(runs[0]));
  kernel.Int("a_h", stride(runs[1]));
  kernel.Int("a_w", stride(runs[2]));
  kernel.Divisor("out_h", runs[1].extent);
  kernel.Divisor("out_w", runs[2].extent);
}

void AddDirectRows(Kernel& kernel, const Gemm& gemm, const Operand& a, bool shares_program) {
  const std::array<WindowAxis, 3> axes = WindowAxes(*gemm.window);
  shares_program &=
      std::ranges::all_of(axes, [](const WindowAxis& axis) { return axis.dilation == 1; });
  kernel.Define("ROWS_FROM", "DIRECT");
  kernel.Define("WINDOW_IS_FIXED", shares_program ? 0 : 1);
  kernel.Define("HAS_DEPTH", axes[0].index >= 0 ? 1 : 0);
  kernel.Int("a_image", a.strides[gemm.batch_rank]);
  for (const WindowAxis& axis : axes) {
    const bool exists = axis.index >= 0;
    if (!exists && axis.name == "d") continue;
    const int in_a = gemm.batch_rank + 1 + axis.index;
    kernel.Define("SIZE_" + axis.macro,
                  shares_program ? "size_" + axis.name : std::to_string(axis.size));
    if (shares_program) kernel.Divisor("size_" + axis.name, axis.size);
    kernel.Int("stride_" + axis.name, axis.stride);
    kernel.Int("dilation_" + axis.name, axis.dilation);
    kernel.Int("pad_" + axis.name, axis.pad_begin);
    kernel.Int("in_" + axis.name, exists ? a.shape[in_a] : 1);
    kernel.Int("a_" + axis.name, exists ? a.strides[in_a] : 0);
    kernel.Divisor("out_" + axis.name,
                   exists ? gemm.output.shape[gemm.row_axes[1 + axis.index]] : 1);
  }
}

}  // namespace

bool AllowsDirectRows(const Gemm& gemm) {
  if (!gemm.window) return true;
  const std::vector<int64_t>& size = gemm.window->size;
  return size.size() <= 3 && std::accumulate(size.begin(), size.end(), int64_t{0}) < 32;
}

Kernel GemmKernel(const EmitContext& context, const char* name, const Gemm& gemm, const Operand& a,
                  bool indirect, int width, bool shares_program) {
  Kernel kernel = context.NewKernel(name);
  kernel.DefineType("SUM", gemm.sum_type(), width);
  kernel.Define("A_STORED", StorageType(a.dtype));
  if (!shares_program) kernel.Define("TAPS", gemm.taps());
  kernel.Int("rows", gemm.rows());
  kernel.Int("columns", gemm.columns());
  kernel.Input("a", a);
  kernel.Offset("a_batch", a, AxisRange(0, gemm.batch_rank));
  if (!gemm.window) {
    AddDenseRows(kernel, gemm, a, shares_program);
  } else if (indirect) {
    kernel.Define("ROWS_FROM", "INDIRECT");
    kernel.Input("table", OffsetTable(context, gemm, a));
  } else {
    AddDirectRows(kernel, gemm, a, shares_program);
  }
  if (!shares_program || !AddBiasResidualClamp(kernel, gemm, width))
    AddEpilogue(kernel, gemm, width);
  kernel.set_flops(gemm.batches() * gemm.rows() * gemm.columns() * gemm.channels() *
                   (2 * gemm.taps()));
  return kernel;
}

void AddRightOperand(Kernel& kernel, const Operand& b, int batch_rank) {
  kernel.Define("B_STORED", StorageType(b.dtype));
  kernel.Input("b", b);
  kernel.Offset("b_batch", b, AxisRange(0, batch_rank));
}

}  // namespace onnxcl::ops
