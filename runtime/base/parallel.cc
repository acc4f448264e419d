#include "runtime/base/parallel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

namespace onnxcl {

size_t ParallelWorkers() { return std::clamp<size_t>(std::thread::hardware_concurrency(), 1, 16); }

void ForEachInParallel(size_t count, const std::function<void(size_t)>& work) {
  std::atomic<size_t> next = 0;
  const auto drain = [&] {
    for (size_t i = next++; i < count; i = next++) work(i);
  };
  std::vector<std::future<void>> workers;
  for (size_t i = 1; i < std::min(count, ParallelWorkers()); ++i) {
    workers.push_back(std::async(std::launch::async, drain));
  }
  drain();
  for (std::future<void>& worker : workers) worker.get();
}

}  // namespace onnxcl
