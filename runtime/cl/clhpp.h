#pragma once

// The Khronos C++ bindings, calling through the function table. Slow to compile: include sparingly.
// A call that is not redirected below fails to link, as nothing links against libOpenCL.
//
// Only discovery uses them, for their typed queries of platforms and devices. Buffers, programs and
// queues keep handles of their own: in a header, these bindings and the macros below would reach
// most sources, and each of their calls would need a line here.

#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_HPP_ENABLE_EXCEPTIONS

#include "runtime/cl/driver.h"

// After driver.h, which sets the OpenCL version.
#include <CL/opencl.h>

namespace onnxcl::ocl {

// An entry of the table as a plain function, since the bindings take functions' addresses.
template <auto kMember>
struct Entry;
template <typename Result, typename... Arguments, Result (*FunctionTable::*kMember)(Arguments...)>
struct Entry<kMember> {
  static Result Call(Arguments... arguments) { return (Driver().*kMember)(arguments...); }
};

}  // namespace onnxcl::ocl

#define ONNXCL_ENTRY(name) onnxcl::ocl::Entry<&onnxcl::ocl::FunctionTable::name>::Call
// NOLINTBEGIN(readability-identifier-naming)
#define clGetContextInfo ONNXCL_ENTRY(GetContextInfo)
#define clGetDeviceIDs ONNXCL_ENTRY(GetDeviceIDs)
#define clGetDeviceInfo ONNXCL_ENTRY(GetDeviceInfo)
#define clGetPlatformIDs ONNXCL_ENTRY(GetPlatformIDs)
#define clGetPlatformInfo ONNXCL_ENTRY(GetPlatformInfo)
#define clReleaseCommandQueue ONNXCL_ENTRY(ReleaseCommandQueue)
#define clReleaseContext ONNXCL_ENTRY(ReleaseContext)
#define clReleaseDevice ONNXCL_ENTRY(ReleaseDevice)
#define clRetainContext ONNXCL_ENTRY(RetainContext)
#define clRetainDevice ONNXCL_ENTRY(RetainDevice)
// A namespace of its own, or the linker would merge these classes with an application's copy.
#define cl onnxcl_clhpp
// NOLINTEND(readability-identifier-naming)

#include <CL/opencl.hpp>
