#pragma once

#include <vector>

#include "runtime/executor/run_options.h"
#include "tools/onnx_run/commands.h"
#include "tools/onnx_run/json.h"

// What the two kinds of bench share.
namespace onnxcl::cli {

ExitStatus BenchDecoding(const Arguments& arguments);

void PrintProfile(const std::vector<LaunchReport>& steps);
void AddProfile(const std::vector<LaunchReport>& steps, Json& json);

}  // namespace onnxcl::cli
