// Squeeze-and-excite's mean and its two dense layers in one launch: see window/excitation.cl.

#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "ops/cl/candidates.h"
#include "ops/cl/elementwise/map.h"
#include "ops/cl/operators.h"
#include "ops/cl/rows/rows.h"
#include "ops/cl/window/fused.h"

namespace onnxcl::ops {
namespace {

constexpr int kWidth = 4;

bool IsSingleOrHalf(DType dtype) { return dtype == DType::kFloat32 || dtype == DType::kFloat16; }

Access ByChannel(const Shape& shape, std::vector<Axes> groups) {
  return {shape, std::move(groups), kWidth, shape[1].IsMultipleOf(kWidth)};
}

Formula InFloat(Formula formula) {
  formula.expr = ir::Cast(formula.expr, DType::kFloat32);
  return formula;
}

void AddWeights(const EmitContext& context, Kernel& kernel, const char* hook, const Site& layer) {
  const Operand w = PointwiseWeights(layer);
  const Operand packed = Pack(context, w, w.dtype, {w.shape[0], RoundUp(w.shape[1], kWidth)});
  kernel.Load(hook, Formula::Of(packed), {packed.shape, {{0}, {1}}, kWidth});
}

int64_t MostValues(const Site& first) {
  const Shape& weights = first.inputs[1].shape;
  return static_cast<int64_t>(
      std::bit_ceil<uint64_t>(std::max<int64_t>({weights[0].hint(), weights[1].hint(), 256})));
}

Dim PixelsOf(const RowSource& source) { return Product(planner::Pick(source.domain, source.axes)); }

void Emit(const EmitContext& context, const Site& site, const RowSource& source,
          const Choice& choice) {
  const Site& pool = site.claimed[0];
  const Site& first = site.claimed[1];
  const bool pools = choice["pools"] != 0;
  if (!pools) {
    EmitClaimed(context, {site.node, {}, {}, {pool}});
    ir::Origins origins = first.node.origins;
    ir::MergeOrigins(origins, site.node.origins);
    context.plan.set_origins(origins);
  }
  Kernel kernel = context.NewKernel("window/excitation");
  kernel.Define("POOLS", pools ? 1 : 0);
  kernel.Define("MOST_VALUES", MostValues(first));
  const Dim channels = pool.output.shape[1];
  const Dim hidden = first.output.shape[1];
  const Dim columns = site.output.shape[1];
  kernel.Int("channels", channels);
  kernel.Int("hidden", hidden);
  kernel.Int("columns", columns);
  if (pools) {
    kernel.Int("pixels", PixelsOf(source));
    kernel.Load("load", source.formula, ByChannel(source.domain, {{0}, source.axes, {1}}));
    kernel.Load("finish_pool", InFloat(Formula::Epilogue(pool)),
                ByChannel(pool.output.shape, {{0}, {1}}));
  } else {
    kernel.Load("load", Formula::Of(pool.output), ByChannel(pool.output.shape, {{0}, {}, {1}}));
  }
  AddWeights(context, kernel, "load_first", first);
  kernel.Load("finish_first", InFloat(Formula::Epilogue(first)),
              ByChannel(first.output.shape, {{0}, {1}}));
  AddWeights(context, kernel, "load_second", site);
  kernel.Store("store", Formula::Epilogue(site), site.output,
               ByChannel(site.output.shape, {{0}, {1}}));
  const Dim images = site.output.shape[0];
  kernel.set_flops(images * (2 * hidden * (channels + columns) +
                             (pools ? channels * PixelsOf(source) : Dim(0))));
  kernel.Launch(choice, images, choice["group"]);
}

}  // namespace

bool TryEmitExcitation(const EmitContext& context, const Site& site) {
  if (site.claimed.size() != 2) return false;
  const Site& pool = site.claimed[0];
  const Site& first = site.claimed[1];
  const RowSource source = SourceOf(pool, pool.node.As<ir::ReduceOp>()->axes);
  for (const DType dtype : {source.formula.expr.dtype(), pool.output.dtype, first.output.dtype,
                            first.inputs[1].dtype, site.inputs[1].dtype}) {
    if (!IsSingleOrHalf(dtype)) return false;
  }
  const Dim weights = Product(first.inputs[1].shape) + Product(site.inputs[1].shape);
  const int64_t most = context.policy().most_excitation_elements;
  const int64_t pooled = SizeOr(PixelsOf(source) * source.domain[1], most + 1);
  const auto complete = [&](const Choice& given) -> std::optional<Choice> {
    if (given.variant != kExcitation) return std::nullopt;
    const std::optional<Choice> choice =
        Overridden({kExcitation,
                    {{"group", context.GroupSize(context.policy().excitation_group_size)},
                     {"pools", pooled <= most ? 1 : 0}}},
                   given);
    if (!choice) return std::nullopt;
    const int64_t group = (*choice)["group"];
    const bool fits =
        16 * group + 8 * MostValues(first) <= context.target.limits.local_memory_bytes;
    return fits && context.GroupSize(group) == group ? choice : std::nullopt;
  };
  const auto key = [&] {
    return ProblemKey(absl::StrCat(kExcitation, ",", Name(site.inputs[1].dtype), ",",
                                   KeySizes({source.domain[0], PixelsOf(source), source.domain[1],
                                             first.output.shape[1]})),
                      absl::StrCat("columns=", site.output.shape[1].hint()));
  };
  const auto candidates = [&] {
    return Completed(kExcitation,
                     {{{"pools", 0}}, {{"pools", 1}}, {{"group", 128}}, {{"group", 512}}},
                     complete);
  };
  const Choice usual =
      weights.hint() <= most ? complete({kExcitation}).value_or(Choice()) : Choice();
  const std::optional<Choice> choice =
      ChooseFusion(context, context.policy().fused_excitation, {key, usual, candidates, complete});
  if (choice) Emit(context, site, source, *choice);
  return choice.has_value();
}

}  // namespace onnxcl::ops
