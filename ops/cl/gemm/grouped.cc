#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "ops/cl/elementwise/map.h"
#include "ops/cl/operators.h"
#include "ops/cl/rows/rows.h"
#include "ops/cl/subgroups.h"

namespace onnxcl::ops {

void EmitGroupedMatMul(const EmitContext& context, const Site& site) {
  const auto& op = *site.node.As<ir::GroupedMatMulOp>();
  const Operand& a = site.inputs[0];
  Operand w = site.inputs[1];
  if (site.node.inputs[1]->is_constant && !Same(w.strides[2], 1))
    w = Pack(context, w, w.dtype, w.shape);
  const DType dtype = ComputeType(a.dtype);
  const Dim rows = a.shape[0];
  const Dim depth = a.shape[1];
  const Dim columns = w.shape[1];
  const int width = depth.IsMultipleOf(8) && op.block % 8 == 0 ? 8 : 1;
  // With few rows for each group, as in decoding, they seldom have one in common.
  const int block_rows = rows > w.shape[0] * 2 ? 4 : 1;
  constexpr int kBlockColumns = 2;
  constexpr int64_t kLeastSteps = 4;
  int group_size = 1;
  int lanes = 1;
  if (context.policy().items_cooperate) {
    group_size = context.GroupSize(128);
    const auto useful =
        static_cast<int64_t>(std::bit_floor<uint64_t>(SizeOrLarge(depth) / width / kLeastSteps));
    lanes = static_cast<int>(
        std::clamp<int64_t>(useful, 1, std::min(group_size, block_rows == 1 ? 32 : 8)));
  }
  const Dim column_tiles = CeilDiv(columns, group_size / lanes * kBlockColumns);

  Kernel kernel = context.NewKernel("gemm/grouped");
  DefineRowFold(context, kernel, dtype, width, lanes, /*along_row=*/true,
                lanes > 1 && HasSubgroups(context));
  kernel.Define("ROWS", block_rows);
  kernel.Define("COLUMNS", kBlockColumns);
  kernel.Define("QUANTIZED", op.block > 0 ? 1 : 0);
  kernel.Define("BITS", op.bits);
  kernel.Define("CONVERT_CODES",
                absl::StrCat("convert_", dtype == DType::kFloat64 ? "double" : "float",
                             width == 1 ? "" : "8"));
  kernel.Int("rows", rows);
  kernel.Int("columns", columns);
  kernel.Int("depth", depth);
  kernel.Int("groups", w.shape[0]);
  kernel.Divisor("column_tiles", column_tiles);
  kernel.Load("load_a", Formula::Of(a), ByAxis(a, width));
  kernel.Load("load_w", Formula::Of(w), ByAxis(w, std::max(width * op.bits / 8, 1)));
  kernel.Load("load_group", Formula::Of(site.inputs[2]), ByAxis(site.inputs[2]));
  if (op.block > 0) {
    kernel.Divisor("block", op.block);
    kernel.Load("load_scale", Formula::Of(site.inputs[3]), ByAxis(site.inputs[3]));
    kernel.Load("load_zero", Formula::Of(site.inputs[4]), ByAxis(site.inputs[4]));
  }
  kernel.Store("store", {ir::Result(dtype)}, site.output, ByAxis(site.output));
  kernel.set_flops(rows * columns * depth * 2);
  kernel.Launch({"grouped", {{"rows", block_rows}, {"lanes", lanes}}},
                CeilDiv(rows, block_rows) * column_tiles, group_size);
}

}  // namespace onnxcl::ops
