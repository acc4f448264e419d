#pragma once

#include "runtime/cl/driver.h"

namespace onnxcl::ocl {

// Sets all of a kernel's arguments. Each must have the size of its parameter.
template <typename... Arguments>
void SetArguments(cl_kernel kernel, const Arguments&... arguments) {
  cl_uint index = 0;
  // NOLINTNEXTLINE(bugprone-sizeof-expression): handles are pointers.
  (Check(Driver().SetKernelArg(kernel, index++, sizeof(arguments), &arguments), "clSetKernelArg"),
   ...);
}

}  // namespace onnxcl::ocl
