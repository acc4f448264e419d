#include "frontend/lower/families.h"

namespace onnxcl::frontend {

OpRows OrderingOps() { return {}; }

}  // namespace onnxcl::frontend
