#pragma once

#include "runtime/ir/primitives.h"

namespace onnxcl::ir {

// Throws unless kernels can work with the window, whose lists must all be filled.
void CheckWindow(const Window& window);

}  // namespace onnxcl::ir
