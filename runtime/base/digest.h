#pragma once

#include <string>
#include <string_view>

namespace onnxcl {

// A 128-bit content hash as 32 hexadecimal digits, the same on every machine and in every release.
std::string Digest(std::string_view bytes);

}  // namespace onnxcl
