#include "ops/cl/window/window_choice.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "ops/cl/candidates.h"
#include "ops/cl/images.h"

namespace onnxcl::ops {
namespace {

// The pixels and channels that a work-item makes at once.
struct Block {
  int pixels;
  int width;
};

// Enough to repay finding the row, and few enough to share a row between cores.
constexpr int kWalkedPixels = 32;
// A row of this many taps shares most of its loads between four pixels, and still fits registers.
constexpr int64_t kFewestWideTaps = 5;
constexpr int64_t kMostWideTaps = 15;
// Larger windows of two pixels would not fit registers.
constexpr int64_t kMostPairedTaps = 25;
// What keeps a compute unit busy: outputs for blocks of 4 x 4, and vectors for pairs.
constexpr int64_t kBusyOutputs = 1024;
constexpr int64_t kBusyVectors = 2048;

Block BlockOf(const EmitContext& context, const WindowProblem& problem, bool walks_pixels) {
  const Shape& out = problem.output.shape;
  const int width = context.VectorWidth(
      out[1], std::max(context.LaneBits(problem.output.dtype, Product(out)), 16));
  if (walks_pixels) return {kWalkedPixels, width};
  if (!problem.weights || problem.transposed || !IsStatic(out)) return {1, width};
  // Neighbours share loads, which pays once there is work enough for every compute unit. A wide
  // window gains more from that than from wide vectors.
  const int64_t per_unit = Product(out).hint() / std::max(context.target.limits.compute_units, 1);
  const int64_t row_taps = problem.window.size.back();
  if (row_taps >= kFewestWideTaps && row_taps <= kMostWideTaps && out[1].IsMultipleOf(4)) {
    if (per_unit > kBusyOutputs) return {4, 4};
    // With less work, the launch lasts as long as one work-item, which widens every tap's halves.
    if (problem.output.dtype == DType::kFloat16) return {1, 4};
  }
  const bool takes_pairs = out[1].IsMultipleOf(width) &&
                           ElementCount(problem.window.size) <= kMostPairedTaps &&
                           per_unit / width > kBusyVectors;
  return {takes_pairs ? 2 : 1, width};
}

bool AllowsImages(const EmitContext& context, const WindowProblem& problem, int width) {
  return width % 4 == 0 && problem.output.shape[1].IsMultipleOf(width) &&
         AllowsTexels(context, problem.source.inputs.front(), 1, problem.output);
}

Choice Usual(const EmitContext& context, const WindowProblem& problem) {
  const bool walks_pixels = WalksPixels(context, problem);
  const auto [pixels, width] = BlockOf(context, problem, walks_pixels);
  Choice choice{problem.variant, {{"pixels", pixels}, {"width", width}}};
  if (walks_pixels) return choice;
  const bool image = PrefersImages(context) && AllowsImages(context, problem, width);
  choice.parameters.insert({{"group", context.GroupSize(context.policy().group_size)},
                            {"image", image ? 1 : 0},
                            {"tile_w", 1},
                            {"tile_h", 1}});
  return choice;
}

bool IsPowerUpTo(int value, int64_t most) {
  return value > 0 && value <= most && std::has_single_bit(static_cast<unsigned>(value));
}

bool IsLegal(const EmitContext& context, const WindowProblem& problem, const Choice& choice) {
  // Some devices allow no more groups along a grid's second and third axes.
  constexpr int64_t kMostGroups = 65535;
  if (!IsPowerUpTo(choice["width"], 16)) return false;
  if (WalksPixels(context, problem)) return IsPowerUpTo(choice["pixels"], 1024);
  const int group = choice["group"];
  const auto& sides = context.target.limits.max_work_item_sizes;
  if (!IsPowerUpTo(choice["pixels"], 4) || context.GroupSize(group) != group ||
      !IsPowerUpTo(choice["tile_w"], sides[1]) || !IsPowerUpTo(choice["tile_h"], sides[2]) ||
      (choice["image"] != 0 && !AllowsImages(context, problem, choice["width"]))) {
    return false;
  }
  const int patch = choice["tile_w"] * choice["tile_h"];
  return patch == 1 || (patch <= group && LinesOf(problem) <= kMostGroups &&
                        problem.output.shape.back() <= kMostGroups);
}

std::vector<Parameters> Changes(const EmitContext& context, const WindowProblem& problem,
                                const Choice& usual) {
  const int width = usual["width"];
  if (WalksPixels(context, problem)) return {{{"width", width / 2}}, {{"pixels", 8}}};
  std::vector<Parameters> changes;
  if (context.policy().image_reads != Use::kNever)
    changes.push_back({{"image", 1 - usual["image"]}});
  for (const int lanes : {width, width == 4 ? 8 : 4}) {
    for (const int pixels : {2, 4, 1}) changes.push_back({{"pixels", pixels}, {"width", lanes}});
  }
  changes.insert(changes.end(), {{{"tile_w", 4}, {"tile_h", 4}},
                                 {{"tile_w", 2}, {"tile_h", 4}},
                                 {{"tile_w", 8}, {"tile_h", 4}, {"group", 128}}});
  for (const int group : {32, 64, 128, 256}) changes.push_back({{"group", group}});
  return changes;
}

std::string Key(const WindowProblem& problem) {
  const ir::Window& window = problem.window;
  const Shape& out = problem.output.shape;
  return ProblemKey(absl::StrCat(problem.variant, ",", Name(problem.source.inputs.front().dtype),
                                 ",", FormatExtents(window.size), ",",
                                 KeySizes({LinesOf(problem), out.back(), out[1]})),
                    absl::StrCat("half=", problem.numerics.is_half() ? 1 : 0,
                                 ",strides=", FormatExtents(window.strides),
                                 ",dilations=", FormatExtents(window.dilations)));
}

}  // namespace

bool WalksPixels(const EmitContext& context, const WindowProblem& problem) {
  return context.policy().walks_pixels && !problem.transposed;
}

Dim LinesOf(const WindowProblem& problem) {
  const Shape& out = problem.output.shape;
  return out[0] * Product(Span<Dim>(out).subspan(2, out.size() - 3));
}

Choice ChooseWindow(const EmitContext& context, const WindowProblem& problem) {
  const Choice usual = Usual(context, problem);
  const auto complete = [&](const Choice& given) -> std::optional<Choice> {
    if (given.variant != usual.variant) return std::nullopt;
    const std::optional<Choice> choice = Overridden(usual, given);
    return choice && IsLegal(context, problem, *choice) ? choice : std::nullopt;
  };
  const auto candidates = [&] {
    return Completed(usual.variant, Changes(context, problem, usual), complete);
  };
  return context.Choose({[&] { return Key(problem); }, usual, candidates, complete});
}

}  // namespace onnxcl::ops
