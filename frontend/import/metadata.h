#pragma once

#include "frontend/model_info.h"
#include "onnxcl_schema.pb.h"

namespace onnxcl::frontend {

ModelMetadata ReadMetadata(const pb::ModelProto& model);

}  // namespace onnxcl::frontend
