#include "runtime/base/parallel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

namespace onnxcl {

size_t ParallelWorkers() { return std::clamp<size_t>(std::thread::hardware_concurrency(), 1, 16); }

void ForEachInParallel(size_t count, const std::function<void(size_t)>& work, size_t most_threads,
                       const std::function<void()>& after_each) {
  std::atomic<size_t> next = 0;
  const auto drain = [&](bool is_caller) {
    try {
      for (size_t i = next++; i < count; i = next++) {
        work(i);
        if (is_caller && after_each) after_each();
      }
    } catch (...) {
      next = count;
      throw;
    }
  };
  // Their destructors wait, so nothing above is used after a throw.
  std::vector<std::future<void>> workers;
  for (size_t i = 1; i < std::min(count, most_threads); ++i) {
    workers.push_back(std::async(std::launch::async, drain, false));
  }
  drain(true);
  for (std::future<void>& worker : workers) worker.get();
}

}  // namespace onnxcl
