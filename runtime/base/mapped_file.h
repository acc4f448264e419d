#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace onnxcl {

// Maps `size` bytes of an open file, read-only, from any `offset`. The range must be inside the
// file and not empty; the file may be closed afterwards. Null, with errno set, on failure.
std::shared_ptr<const std::byte> MapFileRange(int descriptor, int64_t offset, int64_t size);

}  // namespace onnxcl
