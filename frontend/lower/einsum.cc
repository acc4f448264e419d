#include "frontend/lower/families.h"

namespace onnxcl::frontend {

OpRows EinsumOps() { return {}; }

}  // namespace onnxcl::frontend
