#pragma once

#include <string>
#include <vector>

#include "frontend/model_info.h"

namespace onnxcl {

// Writes a small ONNX model of opset 17, straight in Protobuf's wire format.
class TinyModel {
 public:
  // An extent of -1 is dynamic.
  TinyModel& Input(const std::string& name, DType dtype, const Extents& extents) {
    std::string shape;
    for (const int64_t extent : extents) shape += Field(1, extent < 0 ? "" : Field(1, extent));
    graph_ += Field(11, Field(1, name) + Field(2, Field(1, TypeField(dtype, 1) + Field(2, shape))));
    return *this;
  }

  TinyModel& Output(const std::string& name, DType dtype = DType::kFloat32) {
    graph_ += Field(12, Field(1, name) + Field(2, Field(1, TypeField(dtype, 1))));
    return *this;
  }

  TinyModel& Weight(const std::string& name, const Tensor& tensor) {
    std::string fields;
    for (const int64_t extent : tensor.extents()) fields += Field(1, extent);
    const std::string data(reinterpret_cast<const char*>(tensor.data()), tensor.byte_size());
    graph_ += Field(5, fields + TypeField(tensor.dtype(), 2) + Field(8, name) + Field(9, data));
    return *this;
  }

  // The node is named after its output.
  TinyModel& Node(const std::string& op, const std::vector<std::string>& inputs,
                  const std::string& output) {
    std::string fields;
    for (const std::string& input : inputs) fields += Field(1, input);
    graph_ += Field(1, fields + Field(2, output) + Field(3, output) + Field(4, op));
    return *this;
  }

  ModelSource Source() const {
    const auto file =
        std::make_shared<std::string>(Field(1, 8) + Field(7, graph_) + Field(8, Field(2, 17)));
    return {.bytes = {reinterpret_cast<const std::byte*>(file->data()), file->size(), file}};
  }

 private:
  static std::string Varint(uint64_t value) {
    std::string bytes;
    for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
    return bytes + static_cast<char>(value);
  }
  static std::string Field(int number, int64_t value) {
    return Varint(number << 3) + Varint(value);
  }
  static std::string Field(int number, const std::string& bytes) {
    return Varint(number << 3 | 2) + Varint(bytes.size()) + bytes;
  }
  static std::string TypeField(DType dtype, int number) {
    return Field(number, static_cast<int64_t>(dtype));
  }

  std::string graph_;
};

}  // namespace onnxcl
