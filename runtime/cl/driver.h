#pragma once

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#include <CL/cl.h>

#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "runtime/base/span.h"
#include "runtime/cl/function_list.h"

namespace onnxcl::ocl {

struct FunctionTable {
#define ONNXCL_DECLARE(name) decltype(&::cl##name) name = nullptr;
  ONNXCL_OPENCL_FUNCTIONS(ONNXCL_DECLARE)
#undef ONNXCL_DECLARE

  // Any function of the library, by its whole name. Null if it has none.
  void* Find(const char* function) const;

  void* library = nullptr;
};

// Those in ONNXCL_OPENCL_LIBRARY, separated by colons, or else this system's usual ones.
std::vector<std::string> DriverCandidates();
// The functions of the first library that has them all and offers a platform. Throws kNoDevice,
// saying what was wrong with each.
FunctionTable LoadDriver(Span<std::string> candidates);
// The process's table, loaded on first use. A failure is not remembered.
const FunctionTable& Driver();

// "CL_OUT_OF_RESOURCES (-5)".
std::string DescribeStatus(cl_int status);
// Throws kDevice unless `status` is CL_SUCCESS.
void Check(cl_int status, const char* call);

struct Releaser {
  void operator()(cl_command_queue queue) const { Driver().ReleaseCommandQueue(queue); }
  void operator()(cl_context context) const { Driver().ReleaseContext(context); }
  void operator()(cl_event event) const { Driver().ReleaseEvent(event); }
  void operator()(cl_kernel kernel) const { Driver().ReleaseKernel(kernel); }
  void operator()(cl_mem memory) const { Driver().ReleaseMemObject(memory); }
  void operator()(cl_program program) const { Driver().ReleaseProgram(program); }
};

// One reference to an OpenCL object.
template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser>;

// Calls a clCreate function, whose last parameter receives the status.
template <typename Function, typename... Arguments>
auto Create(const char* call, Function function, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  auto handle = function(arguments..., &status);
  Check(status, call);
  return Owned<decltype(handle)>(handle);
}

}  // namespace onnxcl::ocl
