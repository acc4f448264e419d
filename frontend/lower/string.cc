#include "frontend/lower/families.h"

namespace onnxcl::frontend {

OpRows StringOps() { return {}; }

}  // namespace onnxcl::frontend
