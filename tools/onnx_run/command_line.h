#pragma once

#include <string>
#include <vector>

#include "runtime/base/precision.h"
#include "tools/onnx_run/commands.h"

namespace onnxcl::cli {

// Returns null once it has printed the help or the version. Throws Error on bad usage.
const Command* ParseCommandLine(const std::vector<std::string>& words, Arguments& arguments);

// `options` as changed by flags such as {"--precision", "fp16"}.
ModelOptions WithFlags(ModelOptions options, const std::vector<std::string>& flags);

}  // namespace onnxcl::cli
