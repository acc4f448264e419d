#include "ops/cl/recurrent/recurrent.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "ops/cl/candidates.h"
#include "ops/cl/elementwise/map.h"
#include "ops/cl/nvidia/ptx.h"
#include "ops/cl/operators.h"
#include "ops/cl/rows/rows.h"
#include "ops/cl/subgroups.h"

namespace onnxcl::ops {
namespace {

using Cell = ir::RecurrentOp::Cell;

// What fits 16 KiB of local memory beside the lanes' sums.
constexpr int64_t kMostStagedFloats = 2048;
constexpr int kMostRows = 8;
constexpr int kMostHeldWeights = 128;
constexpr int64_t kMostIndex = int64_t{1} << 30;

struct Layer {
  explicit Layer(const Site& site)
      : op(*site.node.As<ir::RecurrentOp>()),
        dtype(ComputeType(site.inputs[0].dtype)),
        steps(site.inputs[0].shape[0]),
        directions(site.inputs[0].shape[1]),
        sequences(site.inputs[0].shape[2]),
        units(site.output.shape[3]),
        gates((site.inputs[0].shape[3] / units).Pin()) {}

  bool resets_first() const { return op.cell == Cell::kGru && !op.linear_before_reset; }
  // See recurrent/spread.cl.
  Dim rounds() const { return steps * (resets_first() ? 2 : 1); }
  int planes() const { return resets_first() ? 3 : op.cell == Cell::kLstm ? 2 : 1; }
  Dim round_words() const { return directions * sequences * units * planes(); }

  const ir::RecurrentOp& op;
  DType dtype;
  Dim steps;
  Dim directions;
  Dim sequences;
  Dim units;
  int64_t gates;
};

int CeilPower(int64_t value) { return static_cast<int>(std::bit_ceil<uint64_t>(value)); }

// With what include/recurrent_cell.cl needs.
Kernel CellKernel(const EmitContext& context, const Site& site, const char* name, int width) {
  const Layer layer(site);
  const ir::RecurrentOp& op = layer.op;
  Kernel kernel = context.NewKernel(name);
  kernel.DefineType("T", layer.dtype, width);
  kernel.Define("CELL", static_cast<int>(op.cell));
  kernel.Define("GATES", layer.gates);
  kernel.Define("REVERSED", (op.reversed.front() ? 1 : 0) + (op.reversed.back() ? 2 : 0));
  kernel.Define("LINEAR_BEFORE_RESET", op.linear_before_reset ? 1 : 0);
  kernel.Define("COUPLE_INPUT_FORGET", op.couple_input_forget ? 1 : 0);
  kernel.Int("steps", layer.steps);
  kernel.Int("units", layer.units);
  const std::pair<const char*, int> loads[] = {
      {"load_gate", 0}, {"load_h", 2}, {"load_c", 3}, {"load_extra", 4}, {"load_length", 5}};
  for (const auto& [hook, input] : loads) {
    kernel.Load(hook, Formula::Of(site.inputs[input]), ByAxis(site.inputs[input]));
  }
  const size_t functions = op.activations.size() / op.reversed.size();
  for (size_t i = 0; i < 2 * functions; ++i) {
    const std::string hook = absl::StrCat(std::string(1, "fgh"[i % functions]), i / functions);
    kernel.Load(hook, {op.activations[i % op.activations.size()]}, {{}, {{}}});
  }
  kernel.Store("store", {ir::Result(layer.dtype)}, site.output, ByAxis(site.output));
  kernel.set_flops(Product(site.inputs[0].shape) * layer.units * 2);
  return kernel;
}

void EmitByGroup(const EmitContext& context, const Site& site) {
  const Layer layer(site);
  const TargetPolicy& policy = context.policy();
  const int width = policy.items_cooperate ? 1 : policy.most_lanes;
  const Dim pitch = RoundUp(layer.units, width);
  const Operand by_unit =
      planner::Transposed(planner::SplitAxis(site.inputs[1], 1, layer.gates), {0, 3, 1, 2});

  Kernel kernel = CellKernel(context, site, "recurrent/layer", width);
  kernel.Define("WIDTH", width);
  kernel.Divisor("sequences", layer.sequences);
  kernel.Int("pitch", pitch);
  kernel.Input("weights", Pack(context, by_unit, layer.dtype,
                               {layer.directions, layer.units, layer.gates, pitch}));
  kernel.Output("state", context.plan.Temporary(layer.dtype, {layer.directions, layer.sequences,
                                                              layer.gates + 2, pitch}));
  // A work-item for each column, in whole subgroups. Every step waits at barriers, which cost more
  // in a large group.
  constexpr int kSmallestGroup = 32;
  constexpr int kLargestGroup = 256;
  const int columns = CeilPower(layer.gates * layer.units.hint());
  const int wanted =
      std::max(std::clamp(columns, kSmallestGroup, kLargestGroup), policy.subgroup_width);
  const int group_size = policy.items_cooperate ? context.GroupSize(wanted) : 1;
  kernel.Launch({kRecurrentByGroup}, layer.directions * layer.sequences, group_size);
}

int64_t DepthOf(const Layer& layer, int lanes) { return CeilDiv(layer.units, 4 * lanes).hint(); }

Dim TasksInRound(const Layer& layer, const Choice& choice) {
  return layer.directions * CeilDiv(layer.sequences, choice["rows"]) *
         CeilDiv(layer.units, choice["group"] / choice["lanes"]);
}

void EmitSpread(const EmitContext& context, const Site& site, const Choice& choice) {
  const Layer layer(site);
  const int lanes = choice["lanes"];
  const int64_t depth = DepthOf(layer, lanes);
  const bool waits = choice["ahead"] > 0;
  const Dim trail_words = layer.round_words() * (waits ? layer.rounds() : 2);
  const Operand words = context.plan.Temporary(DType::kInt32, {trail_words + 1});
  EmitMap(context, {ir::IntConstant(DType::kInt32, -1)}, words, "fill");

  Kernel kernel = CellKernel(context, site, "recurrent/spread", 1);
  DefineSubgroups(context, kernel);
  kernel.Define("LANES", lanes);
  kernel.Define("DEPTH", depth);
  kernel.Define("ROWS", choice["rows"]);
  kernel.Define("PLANES", layer.planes());
  kernel.Define("WAITS", waits ? 1 : 0);
  kernel.Input("weights",
               Pack(context, planner::SplitAxis(site.inputs[1], 1, layer.gates), layer.dtype,
                    {layer.directions, layer.gates, layer.units, depth * lanes * 4}));
  kernel.Output("trail", words);
  kernel.Output("tickets", planner::Sliced(words, 0, trail_words, 1));
  kernel.Int("rounds", layer.rounds());
  kernel.Int("sequences", layer.sequences);
  kernel.Divisor("directions", layer.directions);
  kernel.Divisor("batches", CeilDiv(layer.sequences, choice["rows"]));
  kernel.Divisor("slices", CeilDiv(layer.units, choice["group"] / lanes));
  kernel.Launch(choice, TasksInRound(layer, choice) * std::max(choice["ahead"], 1),
                choice["group"]);
  if (!waits) context.plan.RepeatLastLaunch(layer.rounds());
}

// `ahead` rounds have their groups at once; with 0, each round is a launch.
std::optional<Choice> CompleteSpread(const EmitContext& context, const Layer& layer,
                                     const Choice& given) {
  if (layer.dtype != DType::kFloat32 || !layer.units.is_constant()) return std::nullopt;
  // Where groups wait for each other, their registers hide the loading of weights.
  const bool has_fences = HasDeviceWideFences(context.options, context.target);
  const int held_weights = has_fences ? 64 : 16;
  const int64_t units = layer.units.hint();
  const int64_t lane_vectors = held_weights / 4 / layer.gates;
  const int wanted_lanes = std::max<int>(
      CeilPower(CeilDiv(layer.units, 4 * lane_vectors).hint()),
      std::min(context.policy().subgroup_width, CeilPower(CeilDiv(layer.units, 4).hint())));
  const int group = context.GroupSize(std::max(has_fences ? 512 : 128, wanted_lanes));
  const int usual_lanes = std::min(wanted_lanes, group);
  const int64_t fitting_rows = kMostStagedFloats / (DepthOf(layer, usual_lanes) * usual_lanes * 4);
  const int64_t usual_rows = std::min<int64_t>(
      {layer.sequences.hint(), kMostRows, usual_lanes, std::max<int64_t>(fitting_rows, 1)});
  const auto fits_trail = [&] {
    const int64_t most_words = std::min(kMostIndex, context.target.limits.max_allocation_bytes / 8);
    return layer.round_words() * layer.rounds() <= most_words;
  };
  const std::optional<Choice> choice = Overridden({kRecurrentSpread,
                                                   {{"group", group},
                                                    {"lanes", usual_lanes},
                                                    {"rows", static_cast<int>(usual_rows)},
                                                    {"ahead", has_fences && fits_trail() ? 2 : 0}}},
                                                  given);
  if (!choice) return std::nullopt;

  const int size = (*choice)["group"];
  const int lanes = (*choice)["lanes"];
  const int rows = (*choice)["rows"];
  const int ahead = (*choice)["ahead"];
  if (size < 4 || size != context.GroupSize(size) || lanes < 1 || lanes > size ||
      lanes != CeilPower(lanes) || rows < 1 || rows > lanes || ahead < 0 || ahead > 8) {
    return std::nullopt;
  }
  const int64_t depth = DepthOf(layer, lanes);
  const int64_t local_bytes = 4 * (rows * depth * lanes * 4 + (layer.gates + 1) * size + 1);
  const bool may_wait = has_fences || context.policy().driver.groups_are_coherent;
  const bool is_legal = depth * 4 * layer.gates <= kMostHeldWeights &&
                        local_bytes <= context.target.limits.local_memory_bytes &&
                        (ahead == 0 || (may_wait && fits_trail())) &&
                        layer.gates * units * depth * lanes * 8 <= kMostIndex &&
                        TasksInRound(layer, *choice) * layer.rounds() <= kMostIndex;
  return is_legal ? choice : std::nullopt;
}

// A round costs a trip through memory if groups wait, and else a launch. One group reads about this
// many weights in that time.
bool IsWorthSpreading(const EmitContext& context, const Layer& layer, const Choice& spread) {
  const int64_t fewest_weights = spread["ahead"] > 0 && layer.steps.hint() > 1 ? 1 << 14 : 1 << 17;
  return context.policy().items_cooperate &&
         layer.gates * layer.units.hint() * layer.units.hint() >= fewest_weights;
}

}  // namespace

void EmitRecurrent(const EmitContext& context, const Site& site) {
  const Layer layer(site);
  const auto complete = [&](const Choice& given) -> std::optional<Choice> {
    if (given.variant == kRecurrentSpread) return CompleteSpread(context, layer, given);
    return given.variant == kRecurrentByGroup ? Overridden({kRecurrentByGroup}, given)
                                              : std::nullopt;
  };
  const auto key = [&] {
    return ProblemKey(
        absl::StrCat("recurrent,", Name(site.output.dtype), ",", layer.gates, ",",
                     KeySizes({layer.steps, layer.directions, layer.sequences, layer.units})),
        absl::StrCat("planes=", layer.planes()));
  };
  const auto candidates = [&] {
    std::vector<Choice> all = Completed(
        kRecurrentSpread,
        {{}, {{"ahead", 0}}, {{"ahead", 1}}, {{"ahead", 3}}, {{"group", 64}}, {{"group", 256}}},
        complete);
    all.push_back({kRecurrentByGroup});
    return all;
  };
  const std::optional<Choice> spread = complete({kRecurrentSpread});
  const Choice preferred =
      spread && IsWorthSpreading(context, layer, *spread) ? *spread : Choice{kRecurrentByGroup};
  const Choice choice = context.Choose({key, preferred, candidates, complete});
  choice.variant == kRecurrentSpread ? EmitSpread(context, site, choice)
                                     : EmitByGroup(context, site);
}

}  // namespace onnxcl::ops
