#pragma once

#include "frontend/import/wire.h"

namespace onnxcl::frontend {

// Adds the nodes for ModelOverrides::last_position_outputs and top_k.
void KeepLastPositions(const ModelOverrides& overrides, pb::ModelProto& model);

}  // namespace onnxcl::frontend
