#pragma once

#include <string>

#include "ops/codegen/kernel.h"

// The text of the functions that Kernel::Load, Store and Offset describe.
namespace onnxcl::ops {

// A load hook if `output` is null.
std::string WriteHook(Kernel& kernel, const std::string& name, const Formula& formula,
                      const Operand* output, const Access& access);
std::string WriteOffsetHook(Kernel& kernel, const std::string& name, const Operand& operand,
                            const Axes& axes);

}  // namespace onnxcl::ops
