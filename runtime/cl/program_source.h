#pragma once

#include <string>

namespace onnxcl::ocl {

// A complete OpenCL C program with one kernel.
struct ProgramSource {
  std::string kernel_name;
  std::string text;
  std::string options;
  // If set, the program is built, and its binary is edited by this and built again. This reaches
  // instructions that the compiler refuses in source. Must be a function of `text` alone.
  std::string (*edit_binary)(std::string binary) = nullptr;
  // If not empty, the kernels that have this name differ only in the function that they call last,
  // and can be built as one (see bundle.h). Both are digests.
  std::string family;
  std::string ending;
};

}  // namespace onnxcl::ocl
