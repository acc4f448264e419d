#include "ops/cl/emit_context.h"

#include <algorithm>
#include <bit>

namespace onnxcl::ops {

Choice EmitContext::Choose(const Alternatives& alternatives) const {
  for (const std::string& forced : options.model.forced_variants) {
    if (auto choice = alternatives.complete(Choice::Parse(forced))) return *choice;
  }
  if (options.chooser) {
    const std::optional<Choice> answer =
        options.chooser({node, alternatives.key, alternatives.preferred, alternatives.candidates});
    if (auto choice = answer ? alternatives.complete(*answer) : std::nullopt) return *choice;
  }
  return alternatives.preferred;
}

bool EmitContext::Works(const std::string& feature) const {
  return !options.probe || options.probe(feature);
}

int EmitContext::GroupSize(int64_t wanted) const {
  const ocl::DeviceInfo& limits = target.limits;
  const int64_t most =
      std::min({wanted, limits.max_work_group_size, limits.max_work_item_sizes[0]});
  return static_cast<int>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(most, 1))));
}

void EmitContext::LaunchItems(Kernel& kernel, const Choice& choice, Dim items) const {
  const int size = GroupSize(target.family == Family::kNvidia ? 128 : 64);
  kernel.Int("items", items);
  kernel.Launch(choice, CeilDiv(items, size), size);
}

int EmitContext::VectorWidth(Dim extent, int bits) const {
  const int widest = target.is_cpu() ? 16 : std::clamp(128 / bits, 2, 8);
  // Handling a ragged end costs code, which pays only on long rows.
  const bool is_long = !extent.is_constant() || extent.hint() >= 4 * widest;
  for (int width = widest; width >= (is_long ? widest / 2 : 4) && width > 1; width /= 2) {
    if (extent.IsMultipleOf(width)) return width;
  }
  if (target.is_cpu() && !is_long && extent.hint() > 8) return 8;
  return is_long ? widest : 1;
}

}  // namespace onnxcl::ops
