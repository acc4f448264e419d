#pragma once

#include "absl/types/span.h"

namespace onnxcl {

// A read-only view that also accepts a braced list.
template <typename T>
using Span = absl::Span<const T>;

}  // namespace onnxcl
