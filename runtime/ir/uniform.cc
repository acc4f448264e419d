#include "runtime/ir/uniform.h"

#include <algorithm>

namespace onnxcl::ir {

std::optional<double> UniformNumber(const Node& x) {
  constexpr int64_t kMostScannedElements = 4096;
  if (x.is_view() && !x.Is<ReinterpretOp>()) return UniformNumber(*x.inputs[0]);
  if (const auto* map = x.As<MapOp>()) return ConstantValue(Cast(map->expr, x.dtype));
  const auto* constant = x.As<ConstantOp>();
  if (constant == nullptr || x.empty() || constant->tensor.size() > kMostScannedElements) {
    return std::nullopt;
  }
  const auto [least, most] = std::ranges::minmax(constant->tensor.ToDoubles());
  return least == most ? std::optional(least) : std::nullopt;
}

}  // namespace onnxcl::ir
