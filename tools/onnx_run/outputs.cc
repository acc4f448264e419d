#include "tools/onnx_run/outputs.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "frontend/onnx_data.h"
#include "tools/onnx_run/console.h"
#include "tools/tensor_files/files.h"
#include "tools/tensor_files/numpy.h"

namespace onnxcl::cli {

std::string DescribeType(const Datum& datum) {
  if (datum.kind == Datum::Kind::kNone) return "none";
  if (datum.kind == Datum::Kind::kSequence) {
    return absl::StrCat("sequence of ", datum.items.size(), " tensors");
  }
  return absl::StrCat(Name(datum.tensor.dtype()), " ", FormatExtents(datum.tensor.extents()));
}

Json DatumJson(const std::string& name, const Datum& datum) {
  if (datum.kind != Datum::Kind::kTensor) {
    const char* type = datum.kind == Datum::Kind::kNone ? "none" : "sequence";
    return Json::object({{"name", name}, {"type", type}, {"length", datum.items.size()}});
  }
  return Json::object(
      {{"name", name}, {"type", Name(datum.tensor.dtype())}, {"shape", datum.tensor.extents()}});
}

std::string FormatElement(const Tensor& tensor, int64_t index) {
  if (tensor.dtype() == DType::kString) return "'" + tensor.string(index) + "'";
  if (tensor.dtype() == DType::kUInt64) return absl::StrCat(tensor.GetBits(index));
  if (IsFloat(tensor.dtype())) return absl::StrFormat("%.7g", tensor.GetDouble(index));
  return absl::StrCat(tensor.GetInt(index));
}

void WriteOutputs(const ModelInfo& model, const std::vector<Datum>& outputs,
                  const Arguments& arguments) {
  if (arguments.output_dir.empty()) return;
  files::OutputFiles written;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string stem = files::Join(arguments.output_dir, absl::StrCat("output_", i));
    const bool wants_npy = arguments.output_format == "npy";
    if (wants_npy && outputs[i].kind == Datum::Kind::kTensor) {
      written.Add(stem + ".npy", files::SerializeNpy(outputs[i].tensor));
      continue;
    }
    if (wants_npy) Note("output ", i, " is no tensor, so it is written as ", stem, ".pb");
    written.Add(stem + ".pb", frontend::SerializeDatum(outputs[i], model.outputs[i]));
  }
  written.Commit();
}

}  // namespace onnxcl::cli
