#include <algorithm>

#include "absl/strings/str_cat.h"
#include "ops/cl/map.h"
#include "ops/cl/operators.h"
#include "ops/cl/product.h"
#include "ops/cl/rows.h"
#include "ops/cl/tensor_cores.h"

namespace onnxcl::ops {
namespace {

constexpr char kFused[] = "attention_mma";
constexpr char kInSteps[] = "attention_steps";
constexpr int64_t kDeepestFused = 128;

Shape ScoreShape(const Site& site) {
  Shape shape = site.output.shape;
  shape.back() = site.inputs[1].shape.back();
  return shape;
}

Formula Score(const Site& site) {
  return {site.node.prologue.empty() ? ir::Result(DType::kFloat32) : site.node.prologue,
          site.inputs};
}

bool CanFuse(const Context& context, const Site& site) {
  const auto is_half = [](const Operand& x) { return x.dtype == DType::kFloat16; };
  const auto is_shallow = [](Dim depth) {
    return depth.is_constant() && depth.hint() <= kDeepestFused;
  };
  return std::all_of(site.inputs.begin(), site.inputs.begin() + 3, is_half) &&
         is_shallow(site.inputs[0].shape.back()) && is_shallow(site.output.shape.back()) &&
         context.GroupSize(128) == 128 && context.target.limits.local_memory_bytes >= 40 << 10 &&
         (!context.code.ptx || context.Works("nvidia_mma"));
}

// Adds a matrix whose rows are whole chunks, with its pitch and the offsets of its batches.
void AddMatrix(const Context& context, Kernel& kernel, const std::string& name,
               const Operand& matrix, Shape shape) {
  const int batch_rank = matrix.rank() - 2;
  const Operand rows = InChunks(context, matrix, batch_rank + 1, batch_rank);
  std::copy_n(rows.shape.end() - 2, 2, shape.end() - 2);
  kernel.Input(name, rows);
  kernel.Int(name + "_pitch", rows.strides[batch_rank]);
  kernel.Offset(name + "_batch", planner::Broadcasted(rows, shape),
                planner::AxisRange(0, batch_rank));
}

void EmitFused(const Context& context, const Site& site) {
  const Shape& shape = site.output.shape;
  const Shape domain = ScoreShape(site);
  const int rank = site.output.rank();
  const Axes batch_axes = planner::AxisRange(0, rank - 2);
  const Dim batches = Product(planner::Pick(shape, batch_axes));
  const Dim queries = shape[rank - 2];
  const Dim depth = site.inputs[0].shape.back();
  const Dim columns = shape.back();
  const bool is_small = IsStatic(shape) && (batches * CeilDiv(queries, 64)).hint() <
                                               context.target.limits.compute_units;
  const int warps = is_small ? 2 : 4;
  const int keys = depth.hint() <= 64 && columns.hint() <= 64 ? 64 : 32;
  Axes keys_as_rows = batch_axes;
  keys_as_rows.insert(keys_as_rows.end(), {rank - 1, rank - 2});

  Kernel kernel = context.NewKernel("attention");
  DefineTensorCoreTypes(kernel, DType::kFloat16, DType::kFloat16);
  AddMatrix(context, kernel, "q", site.inputs[0], shape);
  AddMatrix(context, kernel, "k", planner::Transposed(site.inputs[1], keys_as_rows), shape);
  AddMatrix(context, kernel, "v", site.inputs[2], shape);
  kernel.Define("KEYS", keys);
  kernel.Define("DEPTH", RoundUp(depth, 16).hint());
  kernel.Define("VALUE_DEPTH", RoundUp(columns, 16).hint());
  kernel.Define("FILLS_VALUE_DEPTH", columns.IsMultipleOf(16) ? 1 : 0);
  kernel.Define("NAN_IS_ZERO", site.node.As<ir::AttentionOp>()->nan_is_zero ? 1 : 0);
  kernel.Int("queries", queries);
  kernel.Int("keys", domain.back());
  kernel.Int("columns", columns);
  kernel.Int("depth_chunks", CeilDiv(depth, 8));
  const Dim query_tiles = CeilDiv(queries, 16 * warps);
  kernel.Divisor("query_tiles", query_tiles);
  const std::vector<Axes> groups = {batch_axes, {rank - 2}, {rank - 1}};
  kernel.Load("score", Score(site), {domain, groups});
  kernel.Store("store", Formula::Epilogue(site), site.output,
               {shape, groups, 2, columns.IsMultipleOf(2)});
  kernel.set_flops(Product(domain) * (depth + columns) * 2);
  kernel.Launch({kFused, {{"keys", keys}, {"warps", warps}}}, batches * query_tiles,
                int64_t{32} * warps);
}

void EmitInSteps(const Context& context, const Site& site) {
  const Operand& q = site.inputs[0];
  const Operand& v = site.inputs[2];
  const Shape domain = ScoreShape(site);
  const ir::Expr result = ir::Result(DType::kFloat32);

  const Operand scores = context.plan.Temporary(DType::kFloat32, domain);
  MatrixProduct first = DenseProduct(q, site.inputs[1], {result}, scores);
  first.allow_tf32 = site.node.allow_tf32;
  EmitProduct(context, std::move(first));

  Formula score = Score(site);
  score.ReplaceResult(score.Read(scores));
  const Operand weights = context.plan.Temporary(v.dtype, domain);
  const bool nan_is_zero = site.node.As<ir::AttentionOp>()->nan_is_zero;
  EmitSoftmax(context, {score, domain, {site.output.rank() - 1}}, false,
              {nan_is_zero ? ir::Select(ir::IsNan(result), 0, result) : result}, weights);

  MatrixProduct second = DenseProduct(weights, v, Formula::Epilogue(site), site.output);
  second.allow_tf32 = site.node.allow_tf32;
  EmitProduct(context, std::move(second));
}

}  // namespace

void EmitAttention(const Context& context, const Site& site) {
  const bool can_fuse = CanFuse(context, site);
  const auto complete = [&](const Choice& given) -> std::optional<Choice> {
    if (given.variant != kInSteps && (given.variant != kFused || !can_fuse)) return std::nullopt;
    return Choice{given.variant};
  };
  const Choice choice = context.Choose({absl::StrCat("attention,", FormatShape(ScoreShape(site)),
                                                     ",", site.output.shape.back().hint()),
                                        {can_fuse && HasTensorCores(context) ? kFused : kInSteps},
                                        [] { return std::vector<Choice>(); },
                                        complete});
  choice.variant == kFused ? EmitFused(context, site) : EmitInSteps(context, site);
}

}  // namespace onnxcl::ops
