#include "ops/cl/attention/split.h"

#include <algorithm>
#include <bit>

#include "ops/cl/attention/operands.h"
#include "ops/cl/candidates.h"
#include "ops/cl/elementwise/append.h"
#include "ops/cl/elementwise/map.h"
#include "ops/cl/gemm/tile_choice.h"
#include "ops/cl/nvidia/ptx.h"
#include "ops/cl/nvidia/tensor_cores.h"
#include "ops/cl/operators.h"
#include "ops/codegen/c_text.h"

namespace onnxcl::ops {
namespace {

using planner::AxisRange;
using planner::Pick;

constexpr int64_t kMostDecodingQueries = 4;
constexpr int kMostRows = 8;
constexpr int kMostSplits = 64;
// The elements in the widest vector of keys or values.
constexpr int kWidestVector = 8;
// A lone work-item's span must repay waking a thread for it.
constexpr int kShortestSerialSpan = 128;

// Query heads that share their keys and values are more rows, beside the query.
QueryAxes AxesOf(const Site& site) {
  const int queries = site.output.rank() - 2;
  const auto is_shared = [&](int axis) {
    return std::all_of(site.inputs.begin() + 1, site.inputs.begin() + 3, [&](const Operand& x) {
      return Same(x.shape[axis], 1) || Same(x.strides[axis], 0);
    });
  };
  QueryAxes axes{.query = {queries}};
  for (int axis = 0; axis < queries; ++axis) {
    (is_shared(axis) ? axes.query : axes.batch).push_back(axis);
  }
  return axes;
}

struct Sizes {
  explicit Sizes(const Site& site)
      : axes(AxesOf(site)),
        batches(Product(Pick(site.output.shape, axes.batch))),
        rows(Product(Pick(site.output.shape, axes.query))),
        depth(RoundUp(site.inputs[0].shape.back(), kWidestVector).hint()),
        value_depth(RoundUp(site.output.shape.back(), kWidestVector).hint()) {}

  Dim Units(const Choice& choice) const { return batches * CeilDiv(rows, choice["rows"]); }

  QueryAxes axes;
  Dim batches;
  Dim rows;
  int64_t depth;
  int64_t value_depth;
};

int Slots(const Choice& choice) {
  return static_cast<int>(std::bit_ceil(static_cast<unsigned>(choice["rows"])));
}

// Where registers are too few for many loads, they cannot keep the sums either.
bool ParksSums(const EmitContext& context) {
  return context.policy().few_rows.loads_in_flight <= 2;
}

// A warp keeps a row of keys and one of values in registers.
bool SuitsMma(const Site& site, const Sizes& sizes) {
  constexpr int64_t kLargestHead = 128;
  return site.inputs[0].dtype == DType::kFloat16 &&
         std::max(sizes.depth, sizes.value_depth) <= kLargestHead;
}

// What attention/split.cl or split_mma.cl declares.
int64_t LocalBytes(const EmitContext& context, const Sizes& sizes, const Choice& choice) {
  const int64_t group = choice["group"];
  if (choice["mma"] != 0) {
    return 4 * (choice["rows"] * (sizes.depth + group / kWarpSize * (sizes.value_depth + 2)) + 1);
  }
  const int64_t tiles = 2 * group * choice["keys"] * Slots(choice) + kMostRows;
  const int64_t sums = group * choice["width"] * choice["rows"];
  return 4 * (choice["rows"] * sizes.depth +
              (ParksSums(context) ? tiles + sums : std::max(tiles, sums)) + group + kMostRows + 1);
}

bool CountsSplits(const EmitContext& context) {
  return context.policy().driver.groups_are_coherent ||
         HasDeviceWideFences(context.options, context.target);
}

Choice Defaults(const EmitContext& context, const Site& site, const std::string& variant) {
  const Sizes sizes(site);
  const SplitAttentionPolicy& policy = context.policy().split_attention;
  const bool is_decoding = IsDecoding(site.node);
  const Dim all_rows = SizeOrLarge(sizes.rows);
  const int most_rows = variant == kSplitAttention ? policy.most_wide_sums / 4 : kMostRows;
  const auto rows = static_cast<int>(CeilDiv(all_rows, CeilDiv(all_rows, most_rows)).hint());
  Choice choice{variant, {{"rows", rows}, {"splits", 1}}};
  if (variant == kSplitAttention) {
    const bool is_wide =
        site.inputs[0].dtype == DType::kFloat16 && rows * kWidestVector <= policy.most_wide_sums;
    choice.parameters["width"] = is_wide ? kWidestVector : kWidestVector / 2;
    choice.parameters["mma"] =
        is_decoding && SuitsMma(site, sizes) && HasTensorCores(context) && AllowsMma(context);
    choice.parameters["keys"] = is_decoding ? 1 : policy.prompt_keys;
    choice.parameters["group"] =
        context.GroupSize(is_decoding ? policy.decoding_group_size : policy.prompt_group_size);
    if (LocalBytes(context, sizes, choice) > context.target.limits.local_memory_bytes) {
      choice.parameters["group"] = std::max(choice["group"] / 2, 1);
    }
  }
  if (is_decoding) {
    const int64_t shortest = variant == kSplitAttention ? choice["group"] : kShortestSerialSpan;
    const int64_t filling = int64_t{context.target.limits.compute_units} * policy.groups_per_unit /
                            sizes.Units(choice).hint();
    const int64_t needed = CeilDiv(SizeOr(site.inputs[1].shape.back(), INT32_MAX), shortest).hint();
    choice.parameters["splits"] =
        static_cast<int>(std::clamp<int64_t>(std::min(filling, needed), 1, kMostSplits));
  }
  return choice;
}

bool IsLegal(const EmitContext& context, const Site& site, const Choice& c) {
  const Sizes sizes(site);
  if (c["rows"] < 1 || c["rows"] > kMostRows || c["splits"] < 1 || c["splits"] > kMostSplits ||
      (c["splits"] > 1 && sizes.Units(c) > planner::kCounterCount)) {
    return false;
  }
  return c.variant == kSerialAttention ||
         ((c["width"] == 4 || c["width"] == 8) && c["keys"] >= 1 && c["keys"] <= 4 &&
          context.GroupSize(c["group"]) == c["group"] && c["group"] >= 4 * Slots(c) &&
          c["group"] * c["width"] >= sizes.value_depth &&
          (c["mma"] == 0 ||
           (SuitsMma(site, sizes) && c["group"] >= kWarpSize && AllowsMma(context))) &&
          LocalBytes(context, sizes, c) <= context.target.limits.local_memory_bytes);
}

bool IsInVectors(const Operand& matrix) {
  return matrix.shape.back().IsMultipleOf(kWidestVector) &&
         planner::IsAlignedAlong(matrix, matrix.rank() - 1, kWidestVector);
}

Operand InVectors(const EmitContext& context, const Operand& matrix) {
  if (IsInVectors(matrix)) return matrix;
  Shape shape = matrix.shape;
  shape.back() = RoundUp(shape.back(), kWidestVector);
  return Pack(context, matrix, matrix.dtype, shape, matrix.rank() - 2);
}

// The extents above 1 among `axes`, with their strides.
std::vector<Dim> Steps(const Operand& operand, const Axes& axes) {
  std::vector<Dim> steps;
  for (const int axis : axes) {
    if (!Same(operand.shape[axis], 1))
      steps.insert(steps.end(), {operand.shape[axis], operand.strides[axis]});
  }
  return steps;
}

// Whether the entries of a claimed Append are rows of `matrix`, each read by one work-group.
bool CanAppend(const Site& append, const Operand& matrix, const Sizes& sizes,
               const Choice& choice) {
  if (!append.node.Is<ir::AppendOp>()) return false;
  const NewEntries entries(append);
  const Operand& cache = append.output;
  const int axis = cache.rank() - 2;
  return entries.axis == axis && !entries.wraps && cache.storage == matrix.storage &&
         Same(cache.offset, matrix.offset) && cache.dtype == matrix.dtype && IsInVectors(matrix) &&
         Same(sizes.Units(choice), sizes.batches) &&
         Same(sizes.batches, Product(Span<Dim>(cache.shape).first(axis))) &&
         SameShape(Steps(cache, AxisRange(0, axis)), Steps(matrix, sizes.axes.batch)) &&
         SameShape(Steps(cache, {axis + 1}), Steps(matrix, {matrix.rank() - 1})) &&
         Same(cache.strides[axis], matrix.strides.end()[-2]);
}

// Whether an offset into `q` numbers the element of a claimed Map, in the order of its memory.
bool CanEvaluate(const Site& map, const Operand& q) {
  const Operand& stored = map.output;
  return map.node.Is<ir::MapOp>() && stored.storage == q.storage && Same(stored.offset, q.offset) &&
         planner::IsRowMajor(planner::Transposed(stored, planner::MemoryOrder(stored)));
}

// Whether only one operand of the attention, and nothing else that it claimed, reads the result.
bool IsReadOnce(const Site& site, const Site& claimed) {
  const auto reads = [&](const Site& reader) {
    return std::ranges::count(reader.inputs, claimed.output.storage, &Operand::storage);
  };
  return reads(site) == 1 && std::ranges::all_of(site.claimed, [&](const Site& other) {
           return &other == &claimed || (reads(other) == 0 && other.claimed.empty());
         });
}

void AddQueries(Kernel& kernel, const Site& site, const QueryAxes& axes, const Site* map) {
  Operand q = site.inputs[0];
  Shape shape = site.output.shape;
  shape.back() = q.shape.back();
  kernel.Offset("q_batch", planner::Broadcasted(q, shape), axes.batch);
  kernel.Offset("q_row", planner::Broadcasted(q, shape), axes.query);
  kernel.Int("q_step", q.strides.back());
  kernel.Int("depth", q.shape.back());
  if (map != nullptr) {
    return kernel.Load("load_q", {map->node.As<ir::MapOp>()->expr, map->inputs},
                       {map->output.shape, {planner::MemoryOrder(map->output)}});
  }
  q.shape = {std::max<int64_t>(SizeOrLarge(Product(q.shape)), 2)};
  q.strides = {1};
  kernel.Load("load_q", Formula::Of(q), {q.shape, {{0}}});
}

void AddCache(Kernel& kernel, const Site& site, const QueryAxes& axes, const std::string& name,
              const Operand& matrix, const Site* append) {
  kernel.Define(name == "k" ? "APPENDS_K" : "APPENDS_V", append != nullptr ? 1 : 0);
  AddMatrixAddresses(kernel, site, axes, name, matrix);
  if (append == nullptr) return kernel.Input(name, matrix);
  kernel.Output(name, matrix);
  const NewEntries entries(*append);
  const Axes batch = AxisRange(0, entries.axis);
  Formula start{ir::Size(entries.start)};
  if (entries.starts) start.expr = start.expr + start.Read(*entries.starts);
  kernel.Int(name + "_tokens", entries.domain[entries.axis]);
  kernel.Load(name + "_start", start, {entries.domain, {batch}});
  kernel.Load("added_" + name, entries.value,
              {entries.domain, {batch, {entries.axis}, {entries.axis + 1}}});
}

// With what include/attention/splits.cl takes.
Kernel SplitsKernel(const EmitContext& context, const char* name, const Site& site,
                    const Choice& choice, const Operand& partials) {
  const Sizes sizes(site);
  Kernel kernel = context.NewKernel(name);
  AddSoftmax(kernel, site, sizes.axes, 1);
  kernel.Define("ROWS", choice["rows"]);
  kernel.Define("VALUE_DEPTH", sizes.value_depth);
  kernel.Define("SHORTEST_SPAN", choice.variant == kSplitAttention
                                     ? choice["group"] * choice["keys"]
                                     : kShortestSerialSpan);
  kernel.Define("SPLITS_KEYS", choice["splits"] > 1 ? 1 : 0);
  kernel.Define("LOADS", context.policy().few_rows.loads_in_flight);
  kernel.Define("SPANS_IN_FLIGHT",
                std::min(choice["splits"], context.policy().few_rows.loads_in_flight * 3 / 2));
  kernel.Int("rows", sizes.rows);
  kernel.Divisor("row_tiles", CeilDiv(sizes.rows, choice["rows"]));
  if (choice["splits"] > 1) {
    kernel.Divisor("splits", choice["splits"]);
    kernel.Output("partials", partials);
  }
  return kernel;
}

void DefineTiles(const EmitContext& context, Kernel& kernel, DType dtype, const Choice& choice) {
  const ir::Numerics numerics = context.Numerics();
  kernel.Define("PARKS_SUMS", ParksSums(context) ? 1 : 0);
  kernel.Define("SLOTS", Slots(choice));
  kernel.Define("OWN_KEYS", choice["keys"]);
  kernel.Define("WIDTH", choice["width"]);
  kernel.Define("VALUE_WORDS", choice["width"] * Bits(dtype) / 32);
  kernel.Define("MULTIPLIES_HALVES", numerics.is_half() ? 1 : 0);
  kernel.DefineType("FACTOR", dtype, choice["width"], numerics);
}

}  // namespace

bool IsDecoding(const ir::Node& attention) {
  return SizeOrLarge(attention.shape.end()[-2]) <= kMostDecodingQueries;
}

std::vector<ir::Value> ClaimForSplitAttention(const ir::Node& attention) {
  std::vector<ir::Value> claimed;
  if (!IsDecoding(attention)) return claimed;
  ir::Value q = attention.inputs[0];
  while (q->uses == 1 && (q->Is<ir::ReshapeOp>() || q->Is<ir::TransposeOp>())) q = q->inputs[0];
  if (q->uses == 1 && q->Is<ir::MapOp>() && !q->is_constant) claimed.push_back(q);
  for (ir::Value cache : Span<ir::Value>(attention.inputs).subspan(1, 2)) {
    while (cache->is_view()) cache = cache->inputs[0];
    if (cache->Is<ir::AppendOp>()) claimed.push_back(cache);
  }
  return claimed;
}

bool ReadsInPlace(const Site& site) {
  return IsInVectors(KeysAsRows(site)) && IsInVectors(site.inputs[2]);
}

Choice SplitAttentionFor(const EmitContext& context) {
  return {context.policy().items_cooperate ? kSplitAttention : kSerialAttention};
}

std::optional<Choice> CompleteSplitAttention(const EmitContext& context, const Site& site,
                                             const Choice& given) {
  if (given.variant != kSplitAttention && given.variant != kSerialAttention) return std::nullopt;
  if (!CanFuse(site, DType::kFloat16) && !CanFuse(site, DType::kFloat32)) return std::nullopt;
  const std::optional<Choice> choice = Overridden(Defaults(context, site, given.variant), given);
  return choice && IsLegal(context, site, *choice) ? choice : std::nullopt;
}

std::vector<Choice> SplitAttentionCandidates(const EmitContext& context, const Site& site) {
  std::vector<Parameters> tried = {{}, {{"rows", 4}}, {{"rows", kMostRows}}};
  if (IsDecoding(site.node)) {
    for (const int splits : {1, 4, 16}) tried.push_back({{"splits", splits}});
  }
  if (context.policy().items_cooperate) {
    tried.insert(tried.end(), {{{"group", 64}}, {{"group", 128}}, {{"keys", 1}}, {{"keys", 2}}});
  }
  if (HasTensorCores(context)) tried.push_back({{"mma", 0}});
  return Completed(SplitAttentionFor(context).variant, tried, [&](const Choice& given) {
    return CompleteSplitAttention(context, site, given);
  });
}

void EmitSplitAttention(const EmitContext& context, const Site& site, const Choice& choice) {
  const Sizes sizes(site);
  const Operand keys = KeysAsRows(site);
  const Operand& values = site.inputs[2];
  const Site* query_map = nullptr;
  const Site* key_append = nullptr;
  const Site* value_append = nullptr;
  Site unfused{site.node};
  for (const Site& claimed : site.claimed) {
    const bool stands_alone = claimed.claimed.empty() && IsReadOnce(site, claimed);
    const Site** role = !stands_alone                               ? nullptr
                        : CanEvaluate(claimed, site.inputs[0])      ? &query_map
                        : CanAppend(claimed, keys, sizes, choice)   ? &key_append
                        : CanAppend(claimed, values, sizes, choice) ? &value_append
                                                                    : nullptr;
    if (role != nullptr) *role = &claimed;
    if (role == nullptr) unfused.claimed.push_back(claimed);
  }
  if (!unfused.claimed.empty()) EmitClaimed(context, unfused);

  const bool is_serial = choice.variant == kSerialAttention;
  const bool splits = choice["splits"] > 1;
  const bool counts = splits && CountsSplits(context);
  const Dim units = sizes.Units(choice);
  const Operand partials =
      splits ? context.plan.Temporary(DType::kFloat32, {units, choice["splits"], choice["rows"],
                                                        sizes.value_depth + 2})
             : Operand();
  const bool uses_mma = !is_serial && choice["mma"] != 0;
  const char* name = is_serial  ? "attention/serial"
                     : uses_mma ? "attention/split_mma"
                                : "attention/split";
  Kernel kernel = SplitsKernel(context, name, site, choice, partials);
  kernel.Define("ELEMENT", StorageType(values.dtype));
  kernel.Define("IS_HALF", values.dtype == DType::kFloat16 ? 1 : 0);
  kernel.Define("DEPTH", sizes.depth);
  kernel.Define("COUNTS_SPLITS", counts ? 1 : 0);
  if (counts) kernel.Output("counters", context.plan.Counters());
  if (uses_mma) DefineTensorCoreTypes(kernel, values.dtype, values.dtype);
  if (!is_serial && !uses_mma) DefineTiles(context, kernel, values.dtype, choice);
  AddQueries(kernel, site, sizes.axes, query_map);
  AddCache(kernel, site, sizes.axes, "k", InVectors(context, keys), key_append);
  AddCache(kernel, site, sizes.axes, "v", InVectors(context, values), value_append);
  AddScore(kernel, site, sizes.axes, is_serial ? kWidestVector : 1);
  const int group = is_serial ? 1 : choice["group"];
  kernel.Launch(choice, units * choice["splits"], group);
  if (!splits || counts) return;
  SplitsKernel(context, "attention/combine", site, choice, partials)
      .Launch({"attention_combine"}, units, group);
}

}  // namespace onnxcl::ops
