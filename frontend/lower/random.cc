#include "frontend/lower/families.h"

namespace onnxcl::frontend {

OpRows RandomOps() { return {}; }

}  // namespace onnxcl::frontend
