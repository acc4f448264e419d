#include "runtime/base/tensor_limits.h"

#include "runtime/base/error.h"

namespace onnxcl {

void CheckTensorLimits(DType dtype, Span<int64_t> extents, const Limits& limits) {
  if (std::ssize(extents) > limits.max_rank) {
    Fail(ErrorKind::kLimit, "rank ", extents.size(), " is over the limit of ", limits.max_rank);
  }
  const int64_t count = ElementCount(extents);
  const int64_t bytes =
      dtype == DType::kString ? count * int64_t{sizeof(std::string)} : ByteSize(dtype, count);
  if (bytes > limits.max_tensor_bytes) {
    Fail(ErrorKind::kLimit, "a tensor of shape ", FormatExtents(extents), " needs ", bytes,
         " bytes, over the limit of ", limits.max_tensor_bytes);
  }
}

}  // namespace onnxcl
