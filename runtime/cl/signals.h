#pragma once

#include <csignal>
#include <string>
#include <vector>

namespace onnxcl::ocl {

// Drivers that hold LLVM replace the process's signal handlers as they start or first compile. When
// this ends, it puts back those that the application had set.
class KeptSignalHandlers {
 public:
  KeptSignalHandlers();
  ~KeptSignalHandlers();
  KeptSignalHandlers(const KeptSignalHandlers&) = delete;
  KeptSignalHandlers& operator=(const KeptSignalHandlers&) = delete;

 private:
  std::vector<std::pair<int, struct sigaction>> handlers_;
};

// Leaves an empty file if the process crashes while this lives, but not if it is killed. The signal
// then goes on to the handler that it had.
class CrashNote {
 public:
  enum class Blames {
    kThisThread,
    // Also a thread without a note of its own, such as one that runs kernels for the driver.
    kAnyThread,
  };

  // Does nothing if `path` is empty.
  CrashNote(const std::string& path, Blames blames);
  ~CrashNote();
  CrashNote(const CrashNote&) = delete;
  CrashNote& operator=(const CrashNote&) = delete;

 private:
  int slot_ = -1;
};

}  // namespace onnxcl::ocl
