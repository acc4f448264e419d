#pragma once

#include <optional>
#include <string>
#include <vector>

#include "frontend/model_info.h"
#include "tools/onnx_run/accuracy.h"
#include "tools/tensor_files/files.h"

// ONNX's test-data layout: model.onnx beside test_data_set_N/{input,output}_N.pb.
namespace onnxcl::cli {

// The test_data_set_N folders in `folder`, in order.
std::vector<std::string> DataSets(const std::string& folder);
// input_N.pb or input_N.npy.
std::optional<std::string> FindInputFile(const std::string& set, size_t index);

Datum ParseProto(const std::string& bytes, const ValueInfo& info);
Datum ReadProto(const std::string& path, const ValueInfo& info);
// `stem` is "input" or "output". There must be exactly one file for each of `infos`.
std::vector<Datum> ReadDataSet(const std::string& set, const char* stem,
                               const std::vector<ValueInfo>& infos);
void AddDataSet(const std::string& set, const char* stem, const std::vector<ValueInfo>& infos,
                const std::vector<Datum>& values, files::OutputFiles& output);

struct FolderSettings {
  Tolerance tolerance;
  // Bounds of their own for the first outputs.
  std::vector<Tolerance> outputs;
  std::vector<std::string> flags;

  const Tolerance& ToleranceOf(size_t output) const {
    return output < outputs.size() ? outputs[output] : tolerance;
  }
};

// From tolerance.json, or else ONNX's data.json.
FolderSettings ReadFolderSettings(const std::string& folder);
void AddFolderSettings(const std::string& folder, const FolderSettings& settings,
                       files::OutputFiles& output);

}  // namespace onnxcl::cli
