#include "frontend/lower/families.h"

namespace onnxcl::frontend {

OpRows QuantizedOps() { return {}; }

}  // namespace onnxcl::frontend
