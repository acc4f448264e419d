#pragma once

#include <string>
#include <vector>

#include "frontend/lower/op_table.h"

// What the ops that run on the host share.
namespace onnxcl::frontend {

// Null if it is left out.
const Tensor* OptionalTensor(Span<Datum> inputs, size_t index);
const Tensor& RequiredTensor(Span<Datum> inputs, size_t index);
// Between tensors of one type, strings included.
void CopyElement(const Tensor& from, int64_t source, Tensor& to, int64_t target);
Tensor StringVector(std::vector<std::string> strings);
// Equal exactly for equal elements of one type; all NaNs are one.
std::string ElementKey(const Tensor& tensor, int64_t index);
// Throws rather than let a few bytes of a model ask for all of the host's memory.
Tensor BoundedTensor(const SourceNode& node, DType dtype, Extents extents);

// Fills a tensor of strings, whose text counts towards the limit on its size too.
class StringWriter {
 public:
  StringWriter(const SourceNode& node, Extents extents);
  void Set(int64_t index, std::string text);
  const Tensor& tensor() const { return tensor_; }

 private:
  Tensor tensor_;
  int64_t most_bytes_;
  int64_t bytes_ = 0;
};

std::vector<Datum> TfIdfVectorizer(const SourceNode& node, Span<Datum> inputs);

}  // namespace onnxcl::frontend
