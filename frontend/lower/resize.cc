#include "frontend/lower/families.h"

namespace onnxcl::frontend {

OpRows ResizeOps() { return {}; }

}  // namespace onnxcl::frontend
