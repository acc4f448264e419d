#pragma once

#include "frontend/model_info.h"
#include "onnxcl_schema.pb.h"

namespace onnxcl::frontend {

// Throws on a type that is not supported. What is not declared keeps its default.
ValueInfo ReadValueInfo(const pb::ValueInfoProto& proto);

// An output that is declared as a sequence of maps with these keys.
ValueInfo MapsAsMatrix(const std::string& name, const Tensor& keys);

}  // namespace onnxcl::frontend
