#include "runtime/base/background.h"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <thread>

namespace onnxcl {

struct Background::Jobs {
  // A child of `fork` has none of the threads, and may have their locks.
  void End() {
    if (getpid() != process) return;
    has_ended = true;
    const std::lock_guard wait(turn);
  }

  const pid_t process = getpid();
  std::atomic<bool> has_ended = false;
  std::mutex turn;
};

namespace {

// Those of the whole process. Never destroyed, as threads may outlive `exit`.
Background::Jobs& AllJobs() {
  static auto* jobs = new Background::Jobs;
  return *jobs;
}

}  // namespace

Background::Background() : jobs_(std::make_shared<Jobs>()) {}

Background::~Background() { jobs_->End(); }

void Background::Start(std::function<void()> job) {
  // Anew each time, so as to come before the destructors of whatever has been set up since.
  std::atexit([] { AllJobs().End(); });
  std::thread([own = jobs_, &all = AllJobs(), job = std::move(job)] {
    const std::scoped_lock turn(own->turn, all.turn);
    if (!own->has_ended && !all.has_ended) job();
  }).detach();
}

}  // namespace onnxcl
