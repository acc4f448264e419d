#pragma once

#include "runtime/cl/device.h"

// Other ways to launch than whole and one by one, tried against a known answer. Each builds one
// small program, and warns if the answer is wrong.
namespace onnxcl::executor {

// For a device whose pacing has slices.
bool SlicesWork(const ocl::Device& device);
// False too if the driver has no recorded queues.
bool RecordingWorks(const ocl::Device& device);

}  // namespace onnxcl::executor
