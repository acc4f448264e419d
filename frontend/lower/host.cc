#include "frontend/lower/families.h"

namespace onnxcl::frontend {

OpRows HostOps() { return {}; }

}  // namespace onnxcl::frontend
