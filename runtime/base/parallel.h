#pragma once

#include <cstddef>
#include <functional>

namespace onnxcl {

size_t ParallelWorkers();

// Calls `work` with 0 to count - 1 on the host's cores, and passes on the first exception.
// No item starts after that. The calling thread works too, and calls `after_each` between its
// items.
void ForEachInParallel(size_t count, const std::function<void(size_t)>& work,
                       size_t most_threads = ParallelWorkers(),
                       const std::function<void()>& after_each = {});

}  // namespace onnxcl
