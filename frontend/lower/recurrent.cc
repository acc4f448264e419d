#include "frontend/lower/families.h"

namespace onnxcl::frontend {

OpRows RecurrentOps() { return {}; }

}  // namespace onnxcl::frontend
