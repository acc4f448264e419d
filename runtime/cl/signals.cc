#include "runtime/cl/signals.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <filesystem>
#include <mutex>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace onnxcl::ocl {
namespace {

constexpr int kLastStandardSignal = 31;

// Plain data that is never freed, since a handler reads it.
struct Note {
  std::atomic<bool> is_live;
  std::atomic<bool> is_written;
  pthread_t thread;
  CrashNote::Blames blames;
  std::array<char, 1024> path;
};

struct Hook {
  int signal;
  struct sigaction previous = {};
  bool is_installed = false;
};

std::mutex notes_mutex;
std::array<Note, 64> notes;
std::array<Hook, 5> hooks = {{{SIGSEGV}, {SIGBUS}, {SIGILL}, {SIGFPE}, {SIGABRT}}};

struct sigaction ActionOf(int signal) {
  struct sigaction action = {};
  sigaction(signal, nullptr, &action);
  return action;
}

bool IsDriversHandler(const struct sigaction& action) {
  Dl_info library = {};
  if (dladdr(reinterpret_cast<void*>(action.sa_handler), &library) == 0) return false;
  const std::string name =
      absl::AsciiStrToLower(std::filesystem::path(library.dli_fname).filename().string());
  return std::ranges::any_of(std::array{"llvm", "clang", "ocl", "opencl"},
                             [&](const char* part) { return absl::StrContains(name, part); });
}

void WriteNotes() {
  const auto is_own = [](const Note& note) {
    return note.is_live && pthread_equal(note.thread, pthread_self()) != 0;
  };
  const bool has_own = std::ranges::any_of(notes, is_own);
  for (Note& note : notes) {
    if (has_own ? is_own(note) : note.is_live && note.blames == CrashNote::Blames::kAnyThread) {
      note.is_written = true;
      close(open(note.path.data(), O_CREAT | O_WRONLY | O_CLOEXEC, 0600));
    }
  }
}

void OnCrash(int signal, siginfo_t* info, void* context) {
  const int error = errno;
  WriteNotes();
  errno = error;
  const struct sigaction& previous = std::ranges::find(hooks, signal, &Hook::signal)->previous;
  if (previous.sa_handler == SIG_DFL || previous.sa_handler == SIG_IGN) {
    sigaction(signal, &previous, nullptr);
    raise(signal);
  } else if ((previous.sa_flags & SA_SIGINFO) != 0) {
    previous.sa_sigaction(signal, info, context);
  } else {
    previous.sa_handler(signal);
  }
}

void Install(Hook& hook) {
  if (hook.is_installed) return;
  hook.previous = ActionOf(hook.signal);
  struct sigaction action = hook.previous;
  action.sa_sigaction = OnCrash;
  action.sa_flags |= SA_SIGINFO | SA_ONSTACK;
  hook.is_installed = sigaction(hook.signal, &action, nullptr) == 0;
}

// A handler that the application has set meanwhile stays, and may go on calling ours.
void Remove(Hook& hook) {
  const struct sigaction present = ActionOf(hook.signal);
  if (present.sa_sigaction != OnCrash && !IsDriversHandler(present)) return;
  sigaction(hook.signal, &hook.previous, nullptr);
  hook.is_installed = false;
}

}  // namespace

KeptSignalHandlers::KeptSignalHandlers() {
  for (int signal = 1; signal <= kLastStandardSignal; ++signal) {
    const struct sigaction action = ActionOf(signal);
    if (action.sa_handler != SIG_DFL && action.sa_sigaction != OnCrash) {
      handlers_.emplace_back(signal, action);
    }
  }
}

KeptSignalHandlers::~KeptSignalHandlers() {
  for (const auto& [signal, action] : handlers_) {
    const struct sigaction present = ActionOf(signal);
    if (present.sa_handler != action.sa_handler && IsDriversHandler(present)) {
      sigaction(signal, &action, nullptr);
    }
  }
}

CrashNote::CrashNote(const std::string& path, Blames blames) {
  const std::lock_guard lock(notes_mutex);
  auto* note = std::ranges::find_if(notes, [](const Note& n) { return !n.is_live; });
  if (path.empty() || note == notes.end() || path.size() >= note->path.size()) return;
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  std::ranges::for_each(hooks, Install);
  *std::ranges::copy(path, note->path.begin()).out = '\0';
  note->thread = pthread_self();
  note->blames = blames;
  note->is_written = false;
  note->is_live = true;
  slot_ = static_cast<int>(note - notes.begin());
}

CrashNote::~CrashNote() {
  if (slot_ < 0) return;
  const std::lock_guard lock(notes_mutex);
  Note& note = notes[slot_];
  note.is_live = false;
  // The process lives, so the signal was one of those that a Java machine, say, handles itself.
  if (note.is_written) unlink(note.path.data());
  if (std::ranges::none_of(notes, [](const Note& n) { return n.is_live.load(); })) {
    std::ranges::for_each(hooks, Remove);
  }
}

}  // namespace onnxcl::ocl
