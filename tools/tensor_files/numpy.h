#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/tensor.h"

// NumPy's file formats. The readers accept any bytes, and throw Error on damage.
namespace onnxcl::files {

bool IsNpy(std::string_view bytes);
// Any format version, byte order and axis order.
Tensor ParseNpy(std::string_view bytes);
// Types that NumPy lacks are widened, without loss, to float32 or to 8 bits.
std::string SerializeNpy(const Tensor& tensor);

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

bool IsNpz(std::string_view bytes);
// Refuses an archive that unpacks to more than `max_bytes`.
std::vector<NamedTensor> ParseNpz(std::string_view bytes, int64_t max_bytes);

}  // namespace onnxcl::files
