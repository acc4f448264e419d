#include "frontend/lower/families.h"

namespace onnxcl::frontend {

OpRows MlOps() { return {}; }

}  // namespace onnxcl::frontend
