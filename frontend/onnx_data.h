#pragma once

#include <string>
#include <vector>

#include "frontend/model_info.h"

namespace onnxcl::frontend {

// Reads a TensorProto, or a SequenceProto or OptionalProto if `info` declares one or has map_keys.
// The result owns its elements.
Datum ParseDatum(const Bytes& bytes, const ValueInfo& info);
// The reverse, named as in `info`. Tensors must be on the host.
std::string SerializeDatum(const Datum& datum, const ValueInfo& info);

struct SupportedOperator {
  // Empty for ONNX's own.
  std::string domain;
  std::string name;
  int first_opset = 0;
  int last_opset = 0;
  // "device", "host", "bookkeeping" (sequences and optionals) or "control flow".
  std::string runs_on;
};

// Sorted by domain and name.
std::vector<SupportedOperator> SupportedOperators();

}  // namespace onnxcl::frontend
