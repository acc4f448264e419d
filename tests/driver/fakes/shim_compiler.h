#pragma once

#include <string>

#include "tests/driver/fakes/shim.h"

namespace onnxcl::shim {

// The source that the real driver gets, so that its compiler acts as the settings ask.
std::string PlayedSource(const Settings& settings, std::string source);
std::string PlayedOptions(const Settings& settings, const std::string& options);

}  // namespace onnxcl::shim
