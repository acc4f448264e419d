#pragma once

#include <functional>
#include <string>

#include "runtime/cl/device.h"
#include "runtime/cl/program_source.h"

namespace onnxcl::ocl {

// Whether `test`, which runs this program, passes on the device. Its answer, or a crash, is kept
// with the device's verdicts. What it throws is not.
bool PassesProbe(const Device& device, const std::string& subject, const ProgramSource& source,
                 const std::function<bool()>& test);
// The same for the program with this ProgramCache::KeyOf.
bool PassesProbe(const Device& device, const std::string& subject, const std::string& program_key,
                 const std::function<bool()>& test);

}  // namespace onnxcl::ocl
