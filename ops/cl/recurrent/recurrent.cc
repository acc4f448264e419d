#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "ops/cl/elementwise/map.h"
#include "ops/cl/operators.h"
#include "ops/cl/rows/rows.h"

namespace onnxcl::ops {

void EmitRecurrent(const EmitContext& context, const Site& site) {
  const auto& op = *site.node.As<ir::RecurrentOp>();
  const Operand& gates = site.inputs[0];
  const DType dtype = ComputeType(gates.dtype);
  const Dim directions = gates.shape[1];
  const Dim sequences = gates.shape[2];
  const Dim units = site.output.shape[3];
  const int64_t gate_count = (gates.shape[3] / units).Pin();
  const TargetPolicy& policy = context.policy();
  const int width = policy.items_cooperate ? 1 : policy.most_lanes;
  const Dim pitch = RoundUp(units, width);
  const Operand by_unit =
      planner::Transposed(planner::SplitAxis(site.inputs[1], 1, gate_count), {0, 3, 1, 2});

  Kernel kernel = context.NewKernel("recurrent/layer");
  kernel.DefineType("T", dtype, width);
  kernel.Define("WIDTH", width);
  kernel.Define("CELL", static_cast<int>(op.cell));
  kernel.Define("GATES", gate_count);
  kernel.Define("REVERSED", (op.reversed.front() ? 1 : 0) + (op.reversed.back() ? 2 : 0));
  kernel.Define("LINEAR_BEFORE_RESET", op.linear_before_reset ? 1 : 0);
  kernel.Define("COUPLE_INPUT_FORGET", op.couple_input_forget ? 1 : 0);
  kernel.Int("steps", gates.shape[0]);
  kernel.Divisor("sequences", sequences);
  kernel.Int("units", units);
  kernel.Int("pitch", pitch);
  kernel.Input("weights", Pack(context, by_unit, dtype, {directions, units, gate_count, pitch}));
  kernel.Output("state",
                context.plan.Temporary(dtype, {directions, sequences, gate_count + 2, pitch}));
  const std::pair<const char*, int> loads[] = {
      {"load_gate", 0}, {"load_h", 2}, {"load_c", 3}, {"load_extra", 4}, {"load_length", 5}};
  for (const auto& [name, input] : loads) {
    kernel.Load(name, Formula::Of(site.inputs[input]), ByAxis(site.inputs[input]));
  }
  const size_t functions = op.activations.size() / op.reversed.size();
  for (size_t i = 0; i < 2 * functions; ++i) {
    const std::string name = absl::StrCat(std::string(1, "fgh"[i % functions]), i / functions);
    kernel.Load(name, {op.activations[i % op.activations.size()]}, {{}, {{}}});
  }
  kernel.Store("store", {ir::Result(dtype)}, site.output, ByAxis(site.output));
  kernel.set_flops(Product(gates.shape) * units * 2);
  const auto columns = static_cast<int64_t>(std::bit_ceil<uint64_t>(gate_count * units.hint()));
  // A work-item for each column, in whole subgroups. Every step waits at barriers, which cost more
  // in a large group.
  constexpr int64_t kSmallestGroup = 32;
  constexpr int64_t kLargestGroup = 256;
  const int64_t wanted =
      std::max<int64_t>(std::clamp(columns, kSmallestGroup, kLargestGroup), policy.subgroup_width);
  const int group_size = policy.items_cooperate ? context.GroupSize(wanted) : 1;
  kernel.Launch({"recurrent"}, directions * sequences, group_size);
}

}  // namespace onnxcl::ops
