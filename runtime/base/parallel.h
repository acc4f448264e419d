#pragma once

#include <cstddef>
#include <functional>

namespace onnxcl {

// Calls `work` with 0 to count - 1 on the host's cores, and passes on the first exception.
void ForEachInParallel(size_t count, const std::function<void(size_t)>& work);
size_t ParallelWorkers();

}  // namespace onnxcl
