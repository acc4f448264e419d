#include "frontend/lower/families.h"

namespace onnxcl::frontend {

OpRows LossOps() { return {}; }

}  // namespace onnxcl::frontend
