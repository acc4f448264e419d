#pragma once

#include <string>
#include <vector>

#include "runtime/base/span.h"
#include "runtime/cl/program_source.h"

namespace onnxcl::ocl {

// Several sources as one program, to pay a compiler's start once.
struct Bundle {
  // Names the first kernel.
  ProgramSource source;
  std::vector<std::string> kernel_names;
};

// The parts have equal options and edit_binary. Each one's macros end with it, and its functions
// and types get a suffix. These are found by their form: `INLINE type name(`, `typedef ... name`,
// `} name;` and `DEFINE_...(name,`. One that is missed makes the build fail. What stands under
// `#ifndef ONCE_...` is shared, so it must not depend on a kernel's defines.
//
// Neighbours of one family get one kernel. That is the last one's, from `KERNEL {` on, in which
// `CALL_ENDING(ending);` becomes a choice among their functions `ending` by `ending_number`.
Bundle BundleOf(Span<const ProgramSource*> parts);
// What a kernel is given as `ending_number`. Two that meet by chance make their bundle fail.
int EndingNumber(const std::string& ending);
std::string NameInBundle(const std::string& name, size_t part);

}  // namespace onnxcl::ocl
