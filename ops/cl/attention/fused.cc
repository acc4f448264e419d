#include "ops/cl/attention/fused.h"

#include <algorithm>
#include <limits>

#include "ops/cl/attention/operands.h"
#include "ops/cl/elementwise/map.h"
#include "ops/cl/gemm/tile_choice.h"
#include "ops/cl/nvidia/tensor_cores.h"
#include "ops/codegen/c_text.h"

namespace onnxcl::ops {
namespace {

constexpr int kGroupSize = 128;
// Heads up to this size leave room for twice the keys at a step.
constexpr int64_t kShallowDepth = 64;
// Larger tiles would leave a compute unit with a single work-group.
constexpr int64_t kMostFloatLocalBytes = 99 << 10;

bool CanTile(const EmitContext& context, const Site& site, DType dtype) {
  return CanFuse(site, dtype) && context.GroupSize(kGroupSize) == kGroupSize;
}

// Counts as large what varies between runs.
int64_t GroupCount(const Site& site, int queries_per_group) {
  Shape groups(site.output.shape.begin(), site.output.shape.end() - 1);
  groups.back() = CeilDiv(groups.back(), queries_per_group);
  return IsStatic(groups) ? Product(groups).hint() : std::numeric_limits<int64_t>::max();
}

// Adds what both fused kernels take, and launches a group for each head and tile of queries.
void LaunchFused(const EmitContext& context, const Site& site, Kernel& kernel, const Choice& choice,
                 int queries_per_group, int store_width) {
  const Shape& shape = site.output.shape;
  const int batch_rank = site.output.rank() - 2;
  const QueryAxes axes = {planner::AxisRange(0, batch_rank), {batch_rank}};
  const auto add_matrix = [&](const std::string& name, const Operand& matrix) {
    const Operand rows = InChunks(context, matrix, batch_rank + 1, batch_rank);
    kernel.Input(name, rows);
    AddMatrixAddresses(kernel, site, axes, name, rows);
  };
  add_matrix("q", site.inputs[0]);
  add_matrix("k", KeysAsRows(site));
  add_matrix("v", site.inputs[2]);
  const Dim batches = Product(planner::Pick(shape, axes.batch));
  const Dim query_tiles = CeilDiv(shape[batch_rank], queries_per_group);
  kernel.Define("ELEMENT", StorageType(site.inputs[0].dtype));
  kernel.Define("KEYS", choice["keys"]);
  kernel.Int("queries", shape[batch_rank]);
  kernel.Int("query_tiles", query_tiles);
  kernel.Divisor("batches", batches);
  AddScore(kernel, site, axes, 1);
  AddSoftmax(kernel, site, axes, store_width);
  kernel.Launch(choice, batches * query_tiles, int64_t{kWarpSize} * choice["warps"]);
}

void EmitOnTensorCores(const EmitContext& context, const Site& site, const Choice& choice) {
  const Dim depth = site.inputs[0].shape.back();
  const Dim columns = site.output.shape.back();
  Kernel kernel = context.NewKernel("attention/mma");
  DefineTensorCoreTypes(kernel, DType::kFloat16, DType::kFloat16);
  kernel.Define("DEPTH", RoundUp(depth, 16).hint());
  kernel.Define("VALUE_DEPTH", RoundUp(columns, 16).hint());
  kernel.Define("FILLS_VALUE_DEPTH", columns.IsMultipleOf(16) ? 1 : 0);
  const Dim keys = site.inputs[2].shape.end()[-2];
  const int step = choice["keys"];
  const bool has_short_tail =
      keys.is_constant() && keys > step && step > 16 && (keys - 1) % step < 16;
  kernel.Define("HAS_SHORT_TAIL", has_short_tail ? 1 : 0);
  kernel.Int("depth_chunks", CeilDiv(depth, 8));
  LaunchFused(context, site, kernel, choice, 16 * choice["warps"], 2);
}

int64_t DepthChunks(const Site& site) { return CeilDiv(site.inputs[0].shape.back(), 4).hint(); }
int64_t ValueChunks(const Site& site) { return RoundUp(site.output.shape.back(), 32).hint() / 4; }

void EmitOnFloats(const EmitContext& context, const Site& site, const Choice& choice) {
  Kernel kernel = context.NewKernel("attention/fma");
  kernel.Define("IS_HALF", site.inputs[0].dtype == DType::kFloat16 ? 1 : 0);
  kernel.Define("ROWS", choice["rows"]);
  kernel.Define("DEPTH_CHUNKS", DepthChunks(site));
  kernel.Define("VALUE_CHUNKS", ValueChunks(site));
  LaunchFused(context, site, kernel, choice, 16 * choice["rows"], 4);
}

}  // namespace

std::vector<Choice> TensorCoreAttentionChoices(const EmitContext& context, const Site& site) {
  if (!CanTile(context, site, DType::kFloat16) || !AllowsMma(context)) return {};
  const int64_t depth = RoundUp(site.inputs[0].shape.back(), 16).hint();
  const int64_t value_depth = RoundUp(site.output.shape.back(), 16).hint();
  const bool is_small = GroupCount(site, 64) < context.target.limits.compute_units;
  for (int keys = std::max(depth, value_depth) <= kShallowDepth ? 64 : 32; keys >= 16; keys /= 2) {
    // Two stages of padded rows, and what the software form exchanges.
    const int64_t bytes = 2 * keys * (depth + value_depth + 16) * 2 + kGroupSize * 24;
    if (!FitsLocalMemory(context, bytes)) continue;
    return {{kTensorCoreAttention, {{"keys", keys}, {"warps", is_small ? 2 : 4}}}};
  }
  return {};
}

std::vector<Choice> FloatAttentionChoices(const EmitContext& context, const Site& site) {
  std::vector<Choice> choices;
  if (!CanTile(context, site, DType::kFloat32) && !CanTile(context, site, DType::kFloat16))
    return choices;
  const int64_t pitch = DepthChunks(site) | 1;
  for (const int rows : {4, 2, 1}) {
    for (const int keys : {64, 32}) {
      const int64_t chunks =
          16 * rows * (pitch + keys / 4 + 4) + keys * (pitch + ValueChunks(site)) + 1;
      if (chunks * 16 > kMostFloatLocalBytes || !FitsLocalMemory(context, chunks * 16)) continue;
      choices.push_back(
          {kFloatAttention, {{"keys", keys}, {"rows", rows}, {"warps", kGroupSize / kWarpSize}}});
    }
  }
  // Many rows reuse each key most, but only pay with work-groups enough to keep every unit busy.
  std::stable_partition(choices.begin(), choices.end(), [&](const Choice& choice) {
    return choice["rows"] == 1 ||
           GroupCount(site, 16 * choice["rows"]) >= 2 * context.target.limits.compute_units;
  });
  return choices;
}

void EmitFusedAttention(const EmitContext& context, const Site& site, const Choice& choice) {
  (choice.variant == kFloatAttention ? EmitOnFloats : EmitOnTensorCores)(context, site, choice);
}

}  // namespace onnxcl::ops
