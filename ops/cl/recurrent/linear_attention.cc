#include <algorithm>
#include <bit>

#include "ops/cl/operators.h"
#include "ops/cl/rows/rows.h"
#include "ops/cl/subgroups.h"

namespace onnxcl::ops {

void EmitLinearAttention(const EmitContext& context, const Site& site) {
  const auto& op = *site.node.As<ir::LinearAttentionOp>();
  const Shape& q = site.inputs[0].shape;
  const Dim heads = site.inputs[2].shape[2];
  const Dim width = site.output.shape[1];
  const int64_t depth = q[3].Pin();
  const Dim output_heads = std::max(q[2], heads);
  const Dim kept = (site.output.shape[0] / q[0] - q[1] * output_heads) / (heads * depth);
  const Dim columns = q[0] * heads * width;
  // A work-item holds this much of both a column and a key, which fits any GPU's registers.
  constexpr int64_t kShare = 16;
  const int group_size = context.policy().items_cooperate ? context.GroupSize(64) : 1;
  const auto lanes = static_cast<int>(
      std::min<uint64_t>(std::bit_ceil<uint64_t>((depth + kShare - 1) / kShare), group_size));

  Kernel kernel = context.NewKernel("recurrent/linear_attention");
  DefineRowFold(context, kernel, DType::kFloat32, 1, lanes, /*along_row=*/true,
                lanes > 1 && HasSubgroups(context));
  kernel.Define("DEPTH", depth);
  kernel.Define("DELTA", op.delta ? 1 : 0);
  kernel.Define("RETAINS_BY_HEAD", Same(site.inputs[4].shape[3], 1) ? 1 : 0);
  kernel.Int("columns", columns);
  kernel.Divisor("width", width);
  kernel.Divisor("heads", heads);
  kernel.Int("tokens", q[1]);
  kernel.Int("batch", q[0]);
  kernel.Int("heads_per_key", heads / site.inputs[1].shape[2]);
  kernel.Int("heads_per_query", output_heads / q[2]);
  kernel.Int("outputs_per_head", output_heads / heads);
  kernel.Int("first_kept", q[1] - kept);
  kernel.Scalar("scale", *ir::FloatConstant(DType::kFloat32, op.scale).get());
  const Operand* input = site.inputs.data();
  for (const char* name :
       {"load_q", "load_k", "load_v", "load_state", "load_retention", "load_rate"}) {
    kernel.Load(name, Formula::Of(*input), ByAxis(*input));
    ++input;
  }
  kernel.Store("store", {ir::Result(DType::kFloat32)}, site.output, ByAxis(site.output));
  kernel.set_flops(columns * q[1] * depth * (5 + output_heads / heads * 2));
  kernel.Launch({"linear_attention", {{"lanes", lanes}}}, CeilDiv(columns, group_size / lanes),
                group_size);
}

}  // namespace onnxcl::ops
