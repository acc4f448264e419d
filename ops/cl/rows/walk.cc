#include "ops/cl/rows/walk.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "ops/cl/candidates.h"
#include "ops/cl/subgroups.h"

namespace onnxcl::ops {
namespace {

using planner::Pick;

// The order in memory of the largest operand.
Axes SourceOrder(const RowSource& source) {
  const Operand* largest = nullptr;
  for (const ir::ExprNode* part : ir::PostOrder(source.formula.expr)) {
    if (part->op != ir::ExprOp::kRead) continue;
    const Operand& operand = source.formula.inputs[part->index];
    if (largest == nullptr ||
        Product(operand.shape).nominal() > Product(largest->shape).nominal()) {
      largest = &operand;
    }
  }
  if (largest == nullptr) return planner::AxisRange(0, static_cast<int>(source.domain.size()));
  return planner::MemoryOrder(planner::Broadcasted(*largest, source.domain));
}

// What counts for a size that varies: a sequence of a few hundred tokens.
constexpr int64_t kAssumedLength = 512;
constexpr int64_t kAssumedRows = 256;
// With fewer steps than this for each compute unit, a row needs more work-items to keep the device
// busy, so each takes fewer steps.
constexpr int64_t kBusySteps = 4096;
constexpr int64_t kBusyRows = 8;
constexpr int64_t kStepsEachIfIdle = 2;
constexpr int64_t kStepsEachIfBusy = 8;
// The smaller group has cheaper barriers, and serves wherever it can hold a row.
constexpr int kSmallGroup = 128;
constexpr int kLargeGroup = 256;
// Across rows, this many neighbouring work-items read one cache line.
constexpr int64_t kMostNeighbours = 8;
constexpr int64_t kSharedLanes = 32;

Walk PlanWalk(const EmitContext& context, const RowSource& source, bool vectorize) {
  Walk walk;
  for (const int axis : SourceOrder(source)) {
    const bool is_reduced = std::ranges::count(source.axes, axis) > 0;
    (is_reduced ? walk.reduced : walk.kept).push_back(axis);
    if (!Same(source.domain[axis], 1)) walk.along_row = is_reduced;
  }
  walk.rows = Product(Pick(source.domain, walk.kept));
  walk.length = Product(Pick(source.domain, walk.reduced));
  if (vectorize && source.formula.expr.dtype() != DType::kBool) {
    const Axes run = InnermostRun(source.formula, nullptr, source.domain,
                                  walk.along_row ? walk.reduced : walk.kept);
    const auto is_half = [](const Operand& x) { return x.dtype == DType::kFloat16; };
    const bool widens = context.policy().wide_half_rows && walk.along_row &&
                        std::ranges::any_of(source.formula.inputs, is_half);
    walk.width = context.VectorWidth(Product(Pick(source.domain, run)), widens ? 16 : 32);
  }
  if (!context.policy().items_cooperate) return walk;

  const int64_t length = SizeOr(walk.length, kAssumedLength);
  const int64_t steps = walk.along_row ? (length + walk.width - 1) / walk.width : length;
  const int64_t rows = SizeOr(walk.rows, kAssumedRows) / (walk.along_row ? 1 : walk.width);
  const int64_t units = context.target.limits.compute_units;
  const bool takes_warps =
      context.policy().wide_half_rows && walk.width == 8 && rows >= kBusyRows * units;
  const int64_t steps_each = rows * steps >= kBusySteps * units ? kStepsEachIfBusy
                             : takes_warps                      ? 2 * kStepsEachIfIdle
                                                                : kStepsEachIfIdle;
  const auto wanted =
      static_cast<int64_t>(std::bit_ceil<uint64_t>((steps + steps_each - 1) / steps_each));
  walk.group_size =
      context.GroupSize(walk.along_row && wanted <= kSmallGroup ? kSmallGroup : kLargeGroup);
  const int64_t neighbours =
      walk.along_row ? 1 : std::min<int64_t>(std::bit_ceil<uint64_t>(rows), kMostNeighbours);
  // Idle lanes cost less than a program for each number of them.
  const int64_t fewest =
      walk.along_row && wanted > 1 && context.SharesProgram(walk.rows * kLargeGroup) ? kSharedLanes
                                                                                     : 1;
  walk.lanes = static_cast<int>(
      std::clamp<int64_t>(walk.group_size / neighbours, 1, std::max(wanted, fewest)));
  return walk;
}

// Only single floats cross subgroups.
bool CanUseSubgroups(const RowSource& source, const Walk& walk) {
  return walk.lanes > 1 && source.formula.expr.dtype() == DType::kFloat32 &&
         (walk.along_row || walk.width == 1);
}

std::optional<Walk> Changed(const EmitContext& context, const RowSource& source, Walk walk,
                            const Choice& given) {
  const std::optional<Choice> choice = Overridden(walk.choice(""), given);
  if (!choice) return std::nullopt;
  walk.width = (*choice)["width"];
  walk.group_size = (*choice)["group"];
  walk.lanes =
      given.parameters.contains("lanes") ? given["lanes"] : std::min(walk.lanes, walk.group_size);
  const DType dtype = source.formula.expr.dtype();
  const auto is_power = [](int x, int most) {
    return x > 0 && x <= most && std::has_single_bit(static_cast<unsigned>(x));
  };
  if (!is_power(walk.width, dtype == DType::kBool ? 1 : 16) ||
      context.GroupSize(walk.group_size) != walk.group_size ||
      !is_power(walk.lanes, walk.group_size) ||
      std::max(ByteSize(dtype, 1), int64_t{4}) * walk.group_size * walk.width >
          context.target.limits.local_memory_bytes) {
    return std::nullopt;
  }
  walk.subgroups = (*choice)["subgroups"] != 0 && CanUseSubgroups(source, walk);
  return walk;
}

std::vector<Parameters> Neighbours(const EmitContext& context, const Walk& walk) {
  std::vector<Parameters> changes = {{{"width", walk.width * 2}}, {{"width", walk.width / 2}}};
  if (!context.policy().items_cooperate) return changes;
  for (const int lanes : {walk.lanes / 2, walk.lanes * 2, walk.lanes / 4, walk.lanes * 4, 1}) {
    changes.push_back({{"lanes", lanes}});
  }
  for (const int group : {64, 128, 256}) changes.push_back({{"group", group}});
  if (walk.subgroups) changes.push_back({{"subgroups", 0}});
  return changes;
}

}  // namespace

Access Walk::access(const Shape& domain) const {
  return {domain, along_row ? std::vector{kept, reduced} : std::vector{reduced, kept}, width,
          whole()};
}

Choice Walk::choice(const char* variant) const {
  return {variant,
          {{"group", group_size},
           {"lanes", lanes},
           {"subgroups", subgroups ? 1 : 0},
           {"width", width}}};
}

Walk ScalarWalk(const EmitContext& context, const RowSource& source) {
  return PlanWalk(context, source, false);
}

Walk VectorWalk(const EmitContext& context, const RowSource& source) {
  Walk walk = PlanWalk(context, source, true);
  walk.subgroups = CanUseSubgroups(source, walk) && HasSubgroups(context);
  return walk;
}

Walk PlainWalk(const EmitContext& context, const RowSource& source) {
  constexpr int kLanes = 32;
  if (!context.policy().items_cooperate) return VectorWalk(context, source);
  Walk walk = ScalarWalk(context, source);
  walk.group_size = context.GroupSize(kSmallGroup);
  walk.lanes = std::min(kLanes, walk.group_size);
  return walk;
}

Walk ChooseWalk(const EmitContext& context, const char* variant, const RowSource& source) {
  // What runs once is not worth tuning.
  if (std::ranges::all_of(source.formula.inputs, &Operand::is_constant)) {
    return PlainWalk(context, source);
  }
  const Walk usual = VectorWalk(context, source);
  const auto complete = [&](const Choice& given) -> std::optional<Choice> {
    if (given.variant != variant) return std::nullopt;
    const std::optional<Walk> walk = Changed(context, source, usual, given);
    return walk ? std::optional(walk->choice(variant)) : std::nullopt;
  };
  const auto candidates = [&] { return Completed(variant, Neighbours(context, usual), complete); };
  const auto key = [&] {
    const auto& inputs = source.formula.inputs;
    return ProblemKey(absl::StrCat(variant, ",", Name(inputs.front().dtype), ",",
                                   KeySizes({usual.rows, usual.length})),
                      absl::StrCat("along=", usual.along_row ? 1 : 0));
  };
  const Choice choice = context.Choose({key, usual.choice(variant), candidates, complete});
  return choice == usual.choice(variant) ? usual : Changed(context, source, usual, choice).value();
}

}  // namespace onnxcl::ops
