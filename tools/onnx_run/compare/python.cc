#include "tools/onnx_run/compare/python.h"

#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "absl/strings/str_join.h"
#include "runtime/base/error.h"

namespace onnxcl::cli {
namespace {

constexpr int kMissingPackage = 42;  // As in reference.py.
constexpr int kMissingProgram = 127;

std::vector<std::string> CandidateInterpreters() {
  const char* chosen = std::getenv("ONNXCL_PYTHON");
  if (chosen != nullptr && *chosen != '\0') return {chosen};
  std::vector<std::string> candidates;
  std::error_code ignored;
  const auto folder = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  // The wheel installs onnx-run beside its environment's interpreter.
  if (files::Exists(folder / "../pyvenv.cfg")) candidates.push_back(folder / "python3");
  // A preset builds in build/<preset> of a checkout.
  if (files::Exists(folder / "CMakeCache.txt")) {
    candidates.push_back(folder.parent_path().parent_path() / ".venv/bin/python3");
  }
  candidates.emplace_back("python3");
  candidates.emplace_back("python");
  return candidates;
}

// Returns the exit status, or 128 plus the signal that ended it.
int RunProgram(std::vector<std::string> words) {
  std::vector<char*> argv;
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  const pid_t child = fork();
  if (child < 0) Fail(ErrorKind::kLimit, "cannot start Python: ", std::strerror(errno));
  if (child == 0) {
    dup2(STDERR_FILENO, STDOUT_FILENO);  // Standard output is for the result alone.
    execvp(argv[0], argv.data());
    _exit(kMissingProgram);
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) Fail(ErrorKind::kInternal, "lost Python: ", std::strerror(errno));
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace

Python::Python() : interpreters_(CandidateInterpreters()) {}

void Python::Run(const char* script, const Json& request) {
  files::WriteFile(File("script.py"), script);
  files::WriteFile(File("request.json"), request.Dump());
  for (const std::string& interpreter : std::vector(interpreters_)) {
    const int status = RunProgram({interpreter, File("script.py"), folder_.path()});
    if (status == kMissingPackage || status == kMissingProgram) continue;
    if (status != 0) {
      Fail(ErrorKind::kUnsupported, "the comparison's script failed in ", interpreter,
           " with status ", status);
    }
    interpreters_ = {interpreter};
    return;
  }
  Fail(ErrorKind::kUnsupported, "compare needs Python with onnxruntime and onnx (tried ",
       absl::StrJoin(interpreters_, ", "),
       "). Run 'pip install onnxruntime onnx' or tools/setup, or set ONNXCL_PYTHON to an "
       "interpreter that has them");
}

}  // namespace onnxcl::cli
