#include "ops/cl/emit_context.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ops/cl/targets/features.h"

namespace onnxcl::ops {

std::optional<Choice> Overridden(Choice defaults, const Choice& given) {
  for (const auto& [name, value] : given.parameters) {
    if (!defaults.parameters.contains(name)) return std::nullopt;
    defaults.parameters[name] = value;
  }
  return defaults;
}

std::string ProblemKey(const std::string& outline, const std::string& details) {
  return absl::StrCat(outline, "/", details);
}

std::string KeySizes(const Shape& sizes) {
  return absl::StrJoin(sizes, "x", [](std::string* text, Dim size) {
    absl::StrAppend(text, size.is_constant() ? "" : "~", size.hint());
  });
}

Choice EmitContext::Choose(const Alternatives& alternatives) const {
  for (const std::string& forced : options.model.forced_variants) {
    if (auto choice = alternatives.complete(Choice::Parse(forced))) return *choice;
  }
  if (options.chooser) {
    const std::optional<Choice> answer = options.chooser(
        {node, alternatives.key(), alternatives.preferred, alternatives.candidates});
    if (auto choice = answer ? alternatives.complete(*answer) : std::nullopt) return *choice;
  }
  return alternatives.preferred;
}

bool EmitContext::Works(const std::string& feature) const {
  return !options.probe || options.probe(feature);
}

ir::Numerics EmitContext::Numerics() const {
  constexpr char kFeature[] = "khr_fp16";
  if (node == nullptr) return {};
  const bool is_possible =
      !node->numerics.is_half() || (Advertises(target.limits, kFeature) &&
                                    Advertises(options.device, kFeature) && Works(kFeature));
  return is_possible ? node->numerics : ir::Numerics();
}

int EmitContext::GroupSize(int64_t wanted) const {
  const ocl::DeviceInfo& limits = target.limits;
  const int64_t most =
      std::min({wanted, limits.max_work_group_size, limits.max_work_item_sizes[0]});
  return static_cast<int>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(most, 1))));
}

bool EmitContext::SharesProgram(Dim items) const {
  return items.is_constant() && items.hint() <= policy().most_items_in_shared_program;
}

void EmitContext::LaunchItems(Kernel& kernel, const Choice& choice, Dim items) const {
  const int size = GroupSize(policy().group_size);
  kernel.Int("items", items);
  kernel.Launch(choice, CeilDiv(items, size), size);
}

int EmitContext::LaneBits(DType dtype, Dim elements) const {
  const bool is_small =
      elements.is_constant() &&
      elements.hint() <= policy().most_narrow_elements * target.limits.compute_units;
  return is_small && dtype == DType::kFloat16 ? 32 : Bits(dtype);
}

int EmitContext::VectorWidth(Dim extent, int bits) const {
  const int widest =
      std::clamp(policy().vector_bits / bits, policy().fewest_lanes, policy().most_lanes);
  // Handling a ragged end costs code, which pays only on long rows.
  const bool is_long = !extent.is_constant() || extent.hint() >= 4 * widest;
  for (int width = widest; width >= (is_long ? widest / 2 : 4) && width > 1; width /= 2) {
    if (extent.IsMultipleOf(width)) return width;
  }
  if (is_long) return widest;
  return extent.hint() > policy().short_row_lanes ? policy().short_row_lanes : 1;
}

}  // namespace onnxcl::ops
