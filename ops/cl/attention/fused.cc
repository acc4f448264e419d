#include "ops/cl/attention/fused.h"

#include <algorithm>
#include <limits>

#include "ops/cl/elementwise/map.h"
#include "ops/cl/gemm/tile_choice.h"
#include "ops/cl/nvidia/tensor_cores.h"
#include "ops/codegen/c_text.h"

namespace onnxcl::ops {
namespace {

constexpr int64_t kDeepestFused = 128;
constexpr int kGroupSize = 128;
// What attention/mma.cl declares for its largest tiles.
constexpr int64_t kTensorCoreLocalBytes = 40 << 10;
// Heads up to this size leave room for twice the keys at a step.
constexpr int64_t kShallowDepth = 64;
// Larger tiles would leave a compute unit with a single work-group.
constexpr int64_t kMostFloatLocalBytes = 99 << 10;

bool CanFuse(const EmitContext& context, const Site& site, DType dtype) {
  const auto has_type = [dtype](const Operand& x) { return x.dtype == dtype; };
  const auto is_shallow = [](Dim depth) {
    return depth.is_constant() && depth.hint() >= 1 && depth.hint() <= kDeepestFused;
  };
  return std::all_of(site.inputs.begin(), site.inputs.begin() + 3, has_type) &&
         is_shallow(site.inputs[0].shape.back()) && is_shallow(site.output.shape.back()) &&
         context.GroupSize(kGroupSize) == kGroupSize;
}

// Counts as large what varies between runs.
int64_t GroupCount(const Site& site, int queries_per_group) {
  Shape groups(site.output.shape.begin(), site.output.shape.end() - 1);
  groups.back() = CeilDiv(groups.back(), queries_per_group);
  return IsStatic(groups) ? Product(groups).hint() : std::numeric_limits<int64_t>::max();
}

// Adds a matrix whose rows are whole chunks, with its pitch and the offsets of its batches.
void AddMatrix(const EmitContext& context, Kernel& kernel, const std::string& name,
               const Operand& matrix, Shape shape) {
  const int batch_rank = matrix.rank() - 2;
  const Operand rows = InChunks(context, matrix, batch_rank + 1, batch_rank);
  std::copy_n(rows.shape.end() - 2, 2, shape.end() - 2);
  kernel.Input(name, rows);
  kernel.Int(name + "_pitch", rows.strides[batch_rank]);
  kernel.Offset(name + "_batch", planner::Broadcasted(rows, shape),
                planner::AxisRange(0, batch_rank));
}

// Adds what both fused kernels take, and launches a group for each head and tile of queries.
void LaunchFused(const EmitContext& context, const Site& site, Kernel& kernel, const Choice& choice,
                 int queries_per_group, int store_width) {
  const Shape& shape = site.output.shape;
  const Shape domain = ScoreShape(site);
  const int rank = site.output.rank();
  const Axes batch_axes = planner::AxisRange(0, rank - 2);
  const Dim columns = shape.back();
  const Dim query_tiles = CeilDiv(shape[rank - 2], queries_per_group);
  Axes keys_as_rows = batch_axes;
  keys_as_rows.insert(keys_as_rows.end(), {rank - 1, rank - 2});

  AddMatrix(context, kernel, "q", site.inputs[0], shape);
  AddMatrix(context, kernel, "k", planner::Transposed(site.inputs[1], keys_as_rows), shape);
  AddMatrix(context, kernel, "v", site.inputs[2], shape);
  kernel.Define("ELEMENT", StorageType(site.inputs[0].dtype));
  kernel.Define("KEYS", choice["keys"]);
  kernel.Define("NAN_IS_ZERO", site.node.As<ir::AttentionOp>()->nan_is_zero ? 1 : 0);
  kernel.Int("queries", shape[rank - 2]);
  kernel.Int("keys", domain.back());
  kernel.Int("columns", columns);
  kernel.Divisor("query_tiles", query_tiles);
  const std::vector<Axes> groups = {batch_axes, {rank - 2}, {rank - 1}};
  kernel.Load("score", Score(site), {domain, groups});
  kernel.Store("store", Formula::Epilogue(site), site.output,
               {shape, groups, store_width, columns.IsMultipleOf(store_width)});
  kernel.set_flops(Product(domain) * (site.inputs[0].shape.back() + columns) * 2);
  kernel.Launch(choice, Product(planner::Pick(shape, batch_axes)) * query_tiles,
                int64_t{kWarpSize} * choice["warps"]);
}

void EmitOnTensorCores(const EmitContext& context, const Site& site, const Choice& choice) {
  const Dim depth = site.inputs[0].shape.back();
  const Dim columns = site.output.shape.back();
  Kernel kernel = context.NewKernel("attention/mma");
  DefineTensorCoreTypes(kernel, DType::kFloat16, DType::kFloat16);
  kernel.Define("DEPTH", RoundUp(depth, 16).hint());
  kernel.Define("VALUE_DEPTH", RoundUp(columns, 16).hint());
  kernel.Define("FILLS_VALUE_DEPTH", columns.IsMultipleOf(16) ? 1 : 0);
  kernel.Int("depth_chunks", CeilDiv(depth, 8));
  LaunchFused(context, site, kernel, choice, 16 * choice["warps"], 2);
}

int64_t DepthChunks(const Site& site) { return CeilDiv(site.inputs[0].shape.back(), 4).hint(); }
int64_t ValueChunks(const Site& site) { return RoundUp(site.output.shape.back(), 32).hint() / 4; }

void EmitOnFloats(const EmitContext& context, const Site& site, const Choice& choice) {
  Kernel kernel = context.NewKernel("attention/fma");
  kernel.Define("ROWS", choice["rows"]);
  kernel.Define("DEPTH_CHUNKS", DepthChunks(site));
  kernel.Define("VALUE_CHUNKS", ValueChunks(site));
  LaunchFused(context, site, kernel, choice, 16 * choice["rows"], 4);
}

}  // namespace

Shape ScoreShape(const Site& site) {
  Shape shape = site.output.shape;
  shape.back() = site.inputs[1].shape.back();
  return shape;
}

Formula Score(const Site& site) {
  return {site.node.prologue.empty() ? ir::Result(DType::kFloat32) : site.node.prologue,
          site.inputs};
}

std::vector<Choice> TensorCoreAttentionChoices(const EmitContext& context, const Site& site) {
  if (!CanFuse(context, site, DType::kFloat16) ||
      context.target.limits.local_memory_bytes < kTensorCoreLocalBytes || !AllowsMma(context)) {
    return {};
  }
  const bool is_shallow = site.inputs[0].shape.back().hint() <= kShallowDepth &&
                          site.output.shape.back().hint() <= kShallowDepth;
  const bool is_small = GroupCount(site, 64) < context.target.limits.compute_units;
  return {{kTensorCoreAttention, {{"keys", is_shallow ? 64 : 32}, {"warps", is_small ? 2 : 4}}}};
}

std::vector<Choice> FloatAttentionChoices(const EmitContext& context, const Site& site) {
  std::vector<Choice> choices;
  if (!CanFuse(context, site, DType::kFloat32)) return choices;
  const int64_t pitch = DepthChunks(site) | 1;
  for (const int rows : {4, 2, 1}) {
    for (const int keys : {64, 32}) {
      const int64_t chunks =
          16 * rows * (pitch + keys / 4 + 4) + keys * (pitch + ValueChunks(site));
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
