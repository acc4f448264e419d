#pragma once

#include <string_view>

namespace onnxcl {

// The text of a .cl file by its path in this folder, embedded at build time; empty if there is
// none.
std::string_view KernelTemplate(std::string_view file);

}  // namespace onnxcl
