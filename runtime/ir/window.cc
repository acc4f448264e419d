#include "runtime/ir/window.h"

#include "runtime/base/error.h"

namespace onnxcl::ir {

void CheckWindow(const Window& window) {
  // Kernels do their window arithmetic in 32 bits.
  constexpr int64_t kFarthest = 1 << 29;
  for (size_t i = 0; i < window.size.size(); ++i) {
    ONNXCL_REQUIRE(window.size[i] > 0 && window.strides[i] > 0 && window.dilations[i] > 0,
                   "kernel sizes, strides and dilations must be positive");
    for (const Dim reach : {Dim(window.size[i]) * window.dilations[i], Dim(window.strides[i]),
                            window.pads_begin[i], window.pads_end[i]}) {
      ONNXCL_SUPPORTED(reach < kFarthest && reach > -kFarthest,
                       "a kernel size, stride, dilation or pad is too large");
    }
  }
  ONNXCL_SUPPORTED(Product(ToShape(window.size)) < kFarthest, "the kernel has too many elements");
}

}  // namespace onnxcl::ir
