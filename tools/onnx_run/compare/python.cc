#include "tools/onnx_run/compare/python.h"

#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "runtime/base/error.h"

namespace onnxcl::cli {
namespace {

constexpr int kMissingProgram = 127;

// ONNXCL_PYTHON, or else the python3 of the environment that onnx-run came with or runs in.
std::string Interpreter() {
  const char* chosen = std::getenv("ONNXCL_PYTHON");
  if (chosen != nullptr && *chosen != '\0') return chosen;
  std::error_code ignored;
  const auto folder = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  const std::string own = (folder / ONNXCL_OWN_PYTHON).lexically_normal();
  return files::Exists(own) ? own : "python3";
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

Python::Python() {
  for (const Script& script : Scripts()) {
    WriteFileAtomically(File(script.file_name), script.text, Durability::kProcessExit);
  }
}

void Python::Run(const char* file_name, const Json& request) {
  files::WriteFile(File("request.json"), FormatJson(request));
  const std::string interpreter = Interpreter();
  const int status = RunProgram({interpreter, File(file_name), folder_.path()});
  if (status == 0) return;
  Fail(ErrorKind::kUnsupported, "the comparison's script failed in ", interpreter, " with status ",
       status,
       ". compare needs Python with onnxruntime and onnx: run 'pip install onnxruntime onnx' or "
       "tools/setup, or set ONNXCL_PYTHON to an interpreter that has them");
}

}  // namespace onnxcl::cli
