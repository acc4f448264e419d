#pragma once

#include "frontend/model_info.h"
#include "onnxcl_schema.pb.h"
#include "runtime/base/options.h"

namespace onnxcl::frontend {

// Parses a model without copying its weights: a tensor's large `raw_data` is replaced by a
// `segment` that gives its place in `bytes`.
void ParseModel(const Bytes& bytes, const Limits& limits, pb::ModelProto& model);

void CheckNesting(int depth, const Limits& limits);
void CheckNodeCount(int64_t count, const Limits& limits);

}  // namespace onnxcl::frontend
