#pragma once

namespace onnxcl::ops {

// A work-group for each sequence and direction.
inline constexpr char kRecurrentByGroup[] = "recurrent";
// Every step on the whole device.
inline constexpr char kRecurrentSpread[] = "recurrent_spread";

}  // namespace onnxcl::ops
