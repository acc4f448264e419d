#include "runtime/planner/plan.h"

#include <algorithm>
#include <bit>

namespace onnxcl::planner {

std::array<uint32_t, 2> MakeDivisor(int64_t divisor) {
  const auto d = static_cast<uint64_t>(std::max<int64_t>(divisor, 1));
  const auto shift = static_cast<uint32_t>(std::bit_width(d - 1));
  const uint64_t multiplier = (((uint64_t{1} << shift) - d) << 32) / d + 1;
  return {static_cast<uint32_t>(multiplier), shift};
}

}  // namespace onnxcl::planner
