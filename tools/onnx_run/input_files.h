#pragma once

#include <optional>
#include <string>
#include <vector>

#include "frontend/model_info.h"
#include "tools/onnx_run/arguments.h"

namespace onnxcl::cli {

// The index of the input that "NAME=..." names, if `text` starts so. Names may hold '=' too.
std::optional<size_t> FindNamePrefix(const std::string& text, const std::vector<ValueInfo>& inputs);
[[noreturn]] void FailOnUnknownInput(const std::string& name, const std::vector<ValueInfo>& inputs);

// For each input, what --input gives it.
std::vector<std::optional<Datum>> ReadGivenInputs(const std::vector<ValueInfo>& inputs,
                                                  const Arguments& arguments);

}  // namespace onnxcl::cli
