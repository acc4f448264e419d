#pragma once

#include <map>
#include <string>

#include "runtime/cl/driver.h"
#include "tests/driver/fakes/shim.h"

namespace onnxcl::shim {

// Plays the phones' extensions that Settings::extensions names: recorded queues, the import of
// hardware buffers, and priorities. It wraps functions of `played`, and adds its own to `hooks`.
void PlayExtensions(State& state, ocl::FunctionTable& played, std::map<std::string, void*>& hooks);

}  // namespace onnxcl::shim
