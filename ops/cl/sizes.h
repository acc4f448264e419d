#pragma once

#include "runtime/base/dim.h"

namespace onnxcl::ops {

// The extent, or `if_varying` where it differs between runs. Choices that go by this need no new
// programs for new sizes.
inline int64_t SizeOr(Dim extent, int64_t if_varying) {
  return extent.is_constant() ? extent.hint() : if_varying;
}

// An extent that varies counts as large, but never as huge.
inline int64_t SizeOrLarge(Dim extent) { return SizeOr(extent, 1024); }

}  // namespace onnxcl::ops
