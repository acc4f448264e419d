#pragma once

#include <vector>

#include "frontend/model_info.h"
#include "onnxcl_schema.pb.h"

namespace onnxcl::frontend {

// Fixes declared extents, and removes the initializers that are to be fed or replaced. Throws on a
// name or a value that does not fit the model.
void ApplyOverrides(const ModelOverrides& overrides, pb::ModelProto& model);

// The inputs of the main graph whose initializers are only default values.
std::vector<ValueInfo> OverridableInputs(const pb::ModelProto& model);

}  // namespace onnxcl::frontend
