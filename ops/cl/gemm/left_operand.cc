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

// One axis of a window, over `in` runs of `a` that lie `a_stride` apart.
struct AxisOfRows {
  WindowAxis axis;
  Dim in = 1;
  Dim a_stride = 0;
  Dim out = 1;
};

void AddWindowRows(Kernel& kernel, Dim image_stride, Span<AxisOfRows> axes, bool is_fixed) {
  kernel.Define("ROWS_FROM", "DIRECT");
  kernel.Define("WINDOW_IS_FIXED", is_fixed ? 1 : 0);
  kernel.Define("HAS_DEPTH", axes.size() == 3 ? 1 : 0);
  kernel.Int("a_image", image_stride);
  for (const auto& [axis, in, a_stride, out] : axes) {
    kernel.Define("SIZE_" + axis.macro, is_fixed ? std::to_string(axis.size) : "size_" + axis.name);
    if (!is_fixed) kernel.Divisor("size_" + axis.name, axis.size);
    kernel.Int("stride_" + axis.name, axis.stride);
    kernel.Int("dilation_" + axis.name, axis.dilation);
    kernel.Int("pad_" + axis.name, axis.pad_begin);
    kernel.Int("in_" + axis.name, in);
    kernel.Int("a_" + axis.name, a_stride);
    kernel.Divisor("out_" + axis.name, out);
  }
}

void AddDenseRows(Kernel& kernel, const Gemm& gemm, const Operand& a, Sharing sharing) {
  const Axes axes = AxisRange(gemm.batch_rank, a.rank() - gemm.batch_rank - 1);
  std::vector<Run> runs = IndexSpace({}, &a, a.shape).Merge(axes);
  if (sharing == Sharing::kNone || runs.size() > 3) {
    kernel.Define("ROWS_FROM", "DENSE");
    kernel.Offset("a_row", a, axes);
    return;
  }
  runs.insert(runs.begin(), 3 - runs.size(), {{}, 1});
  const auto stride = [&](const Run& run) {
    return run.axes.empty() ? Dim(0) : a.strides[run.inner()];
  };
  if (sharing == Sharing::kWithWindows) {
    const AxisOfRows points[] = {{{"h", "H"}, runs[1].extent, stride(runs[1]), runs[1].extent},
                                 {{"w", "W"}, runs[2].extent, stride(runs[2]), runs[2].extent}};
    kernel.DefineForChains("WINDOW_IS_POINT", 1);
    return AddWindowRows(kernel, stride(runs[0]), points, /*is_fixed=*/false);
  }
  kernel.Define("ROWS_FROM", "STRIDED");
  kernel.Int("a_image", stride(runs[0]));
  kernel.Int("a_h", stride(runs[1]));
  kernel.Int("a_w", stride(runs[2]));
  kernel.Divisor("out_h", runs[1].extent);
  kernel.Divisor("out_w", runs[2].extent);
}

void AddDirectRows(Kernel& kernel, const Gemm& gemm, const Operand& a, Sharing sharing) {
  bool is_fixed = sharing == Sharing::kNone;
  std::vector<AxisOfRows> axes;
  for (const WindowAxis& axis : WindowAxes(*gemm.window)) {
    is_fixed |= axis.dilation != 1;
    if (axis.index >= 0) {
      const int in_a = gemm.batch_rank + 1 + axis.index;
      axes.push_back(
          {axis, a.shape[in_a], a.strides[in_a], gemm.output.shape[gemm.row_axes[1 + axis.index]]});
    } else if (axis.name != "d") {
      axes.push_back({axis});
    }
  }
  AddWindowRows(kernel, a.strides[gemm.batch_rank], axes, is_fixed);
}

}  // namespace

bool AllowsDirectRows(const Gemm& gemm) {
  if (!gemm.window) return true;
  const std::vector<int64_t>& size = gemm.window->size;
  return size.size() <= 3 && std::accumulate(size.begin(), size.end(), int64_t{0}) < 32;
}

Kernel GemmKernel(const EmitContext& context, const char* name, const Gemm& gemm, const Operand& a,
                  bool indirect, int width, Sharing sharing) {
  const bool shares_program = sharing != Sharing::kNone;
  Kernel kernel = context.NewKernel(name);
  kernel.DefineForChains("WINDOW_IS_POINT", 0);
  kernel.DefineType("SUM", gemm.sum_type(), width);
  kernel.Define("A_STORED", StorageType(a.dtype));
  if (!shares_program) kernel.Define("TAPS", gemm.taps());
  kernel.Int("rows", gemm.rows());
  kernel.Int("columns", gemm.columns());
  kernel.Input("a", a);
  kernel.Offset("a_batch", a, AxisRange(0, gemm.batch_rank));
  if (!gemm.window) {
    AddDenseRows(kernel, gemm, a, sharing);
  } else if (indirect) {
    kernel.Define("ROWS_FROM", "INDIRECT");
    kernel.Input("table", OffsetTable(context, gemm, a));
  } else {
    AddDirectRows(kernel, gemm, a, sharing);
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
