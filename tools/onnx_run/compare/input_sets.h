#pragma once

#include <vector>

#include "tools/onnx_run/inputs.h"
#include "tools/onnx_run/test_data.h"

namespace onnxcl::cli {

// The settings of the test-data folder that --input names, or is part of.
FolderSettings SettingsOfInputs(const Arguments& arguments);

// One set, or if --input names a folder, one for each of its data sets or files.
std::vector<Inputs> PrepareInputSets(const ModelInfo& model, Arguments arguments);

}  // namespace onnxcl::cli
