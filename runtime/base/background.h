#pragma once

#include <functional>
#include <memory>

namespace onnxcl {

// Work that nobody waits for, done one job at a time. Thread-safe.
class Background {
 public:
  Background();
  // Drops the jobs that have not begun, and waits for the one that has. So does the end of the
  // process, which would otherwise tear down a library that the job is in.
  ~Background();

  // `job` must not throw.
  void Start(std::function<void()> job);

  struct Jobs;

 private:
  std::shared_ptr<Jobs> jobs_;
};

}  // namespace onnxcl
