#include "frontend/lower/families.h"

namespace onnxcl::frontend {

OpRows SignalOps() { return {}; }

}  // namespace onnxcl::frontend
