// The parts of a kernel that all product variants share.

#include <algorithm>
#include <numeric>

#include "ops/cl/map.h"
#include "ops/cl/product_epilogue.h"
#include "ops/cl/product_variant.h"
#include "ops/cl/window.h"
#include "ops/codegen/c_text.h"
#include "ops/codegen/index_space.h"

namespace onnxcl::ops {
namespace {

using ir::Expr;
using planner::AxisRange;

// [taps..., N, output's spatial axes...]: the offset in `a` of each run, or -1 in the padding.
Operand OffsetTable(const Context& context, const MatrixProduct& product, const Operand& a) {
  const ir::Window& window = *product.window;
  const int rank = static_cast<int>(window.size.size());
  Shape shape = ToShape(window.size);
  for (const int axis : product.row_axes) shape.push_back(product.output.shape[axis]);
  Expr offset = ir::Coordinate(rank) * ir::Size(a.strides[product.batch_rank]);
  Expr inside;
  for (int i = 0; i < rank; ++i) {
    const int axis = product.batch_rank + 1 + i;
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

void AddDenseRows(Kernel& kernel, const MatrixProduct& product, const Operand& a, bool general) {
  const Axes axes = AxisRange(product.batch_rank, a.rank() - product.batch_rank - 1);
  std::vector<Run> runs = IndexSpace({}, &a, a.shape).Merge(axes);
  if (!general || runs.size() > 3) {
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

void AddDirectRows(Kernel& kernel, const MatrixProduct& product, const Operand& a, bool general) {
  const std::array<WindowAxis, 3> axes = WindowAxes(*product.window);
  general &= std::ranges::all_of(axes, [](const WindowAxis& axis) { return axis.dilation == 1; });
  kernel.Define("ROWS_FROM", "DIRECT");
  kernel.Define("WINDOW_IS_FIXED", general ? 0 : 1);
  kernel.Define("HAS_DEPTH", axes[0].index >= 0 ? 1 : 0);
  kernel.Int("a_image", a.strides[product.batch_rank]);
  for (const WindowAxis& axis : axes) {
    const bool exists = axis.index >= 0;
    if (!exists && axis.name == "d") continue;
    const int in_a = product.batch_rank + 1 + axis.index;
    kernel.Define("SIZE_" + axis.macro, general ? "size_" + axis.name : std::to_string(axis.size));
    if (general) kernel.Divisor("size_" + axis.name, axis.size);
    kernel.Int("stride_" + axis.name, axis.stride);
    kernel.Int("dilation_" + axis.name, axis.dilation);
    kernel.Int("pad_" + axis.name, axis.pad_begin);
    kernel.Int("in_" + axis.name, exists ? a.shape[in_a] : 1);
    kernel.Int("a_" + axis.name, exists ? a.strides[in_a] : 0);
    kernel.Divisor("out_" + axis.name,
                   exists ? product.output.shape[product.row_axes[1 + axis.index]] : 1);
  }
}

}  // namespace

std::optional<Choice> Overridden(Choice defaults, const Choice& given) {
  for (const auto& [name, value] : given.parameters) {
    if (!defaults.parameters.contains(name)) return std::nullopt;
    defaults.parameters[name] = value;
  }
  return defaults;
}

bool AllowsDirectRows(const MatrixProduct& product) {
  if (!product.window) return true;
  const std::vector<int64_t>& size = product.window->size;
  return size.size() <= 3 && std::accumulate(size.begin(), size.end(), int64_t{0}) < 32;
}

Kernel ProductKernel(const Context& context, const char* name, const MatrixProduct& product,
                     const Operand& a, bool indirect, int width, bool general) {
  Kernel kernel = context.NewKernel(name);
  kernel.DefineType("SUM", product.sum_type(), width);
  kernel.Define("A_STORED", StorageType(a.dtype));
  if (!general) kernel.Define("TAPS", product.taps());
  kernel.Int("rows", product.rows());
  kernel.Int("columns", product.columns());
  kernel.Input("a", a);
  kernel.Offset("a_batch", a, AxisRange(0, product.batch_rank));
  if (!product.window) {
    AddDenseRows(kernel, product, a, general);
  } else if (indirect) {
    kernel.Define("ROWS_FROM", "INDIRECT");
    kernel.Input("table", OffsetTable(context, product, a));
  } else {
    AddDirectRows(kernel, product, a, general);
  }
  if (!general || !AddCommonEpilogue(kernel, product, width)) AddEpilogue(kernel, product, width);
  kernel.set_flops(product.batches() * product.rows() * product.columns() * product.channels() *
                   (2 * product.taps()));
  return kernel;
}

void AddRightOperand(Kernel& kernel, const Operand& b, int batch_rank) {
  kernel.Define("B_STORED", StorageType(b.dtype));
  kernel.Input("b", b);
  kernel.Offset("b_batch", b, AxisRange(0, batch_rank));
}

}  // namespace onnxcl::ops
