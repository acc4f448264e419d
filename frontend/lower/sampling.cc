#include "frontend/lower/families.h"

namespace onnxcl::frontend {

OpRows SamplingOps() { return {}; }

}  // namespace onnxcl::frontend
