#include "frontend/lower/families.h"

namespace onnxcl::frontend {

OpRows ScatterOps() { return {}; }

}  // namespace onnxcl::frontend
