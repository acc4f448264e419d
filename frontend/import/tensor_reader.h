#pragma once

#include "frontend/import/files.h"
#include "onnxcl_schema.pb.h"
#include "runtime/base/options.h"

namespace onnxcl::frontend {

// Throws on a type that is not supported, naming it.
DType ReadDType(int number);

// Turns TensorProtos into Tensors, checking every size before it allocates.
class TensorReader {
 public:
  // For a tensor that holds its own data.
  TensorReader() = default;
  // For the tensors of a model that ParseModel read from `model`.
  TensorReader(Bytes model, ExternalFiles& external, const Limits& limits)
      : model_(std::move(model)), external_(&external), limits_(limits) {}

  Tensor Read(const pb::TensorProto& proto) const;
  // As a dense tensor.
  Tensor Read(const pb::SparseTensorProto& proto) const;

 private:
  Tensor ReadExternal(const pb::TensorProto& proto, DType dtype, Extents extents) const;

  Bytes model_;
  ExternalFiles* external_ = nullptr;
  Limits limits_;
};

}  // namespace onnxcl::frontend
