#include "tools/tensor_files/files.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <memory>

#include "runtime/base/error.h"

namespace onnxcl::files {
namespace {

namespace fs = std::filesystem;

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, FileCloser>;

[[noreturn]] void FailOn(const char* action, const std::string& path, const std::string& cause) {
  Fail(ErrorKind::kInvalidInput, "cannot ", action, " '", path, "': ", cause);
}

// Pads each run of digits, so that plain string order is numeric order.
std::string SortKey(const std::string& name) {
  constexpr size_t kDigits = 20;
  std::string key;
  for (size_t i = 0; i < name.size();) {
    const size_t digits = std::strspn(name.c_str() + i, "0123456789");
    if (digits > 0 && digits < kDigits) key.append(kDigits - digits, '0');
    const size_t length = std::max<size_t>(digits, 1);
    key.append(name, i, length);
    i += length;
  }
  return key;
}

}  // namespace

std::string ReadFile(const std::string& path) {
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file) FailOn("read", path, std::strerror(errno));
  std::string contents;
  std::string block(size_t{1} << 16, '\0');
  while (std::feof(file.get()) == 0) {
    const size_t count = std::fread(block.data(), 1, block.size(), file.get());
    if (std::ferror(file.get()) != 0) FailOn("read", path, std::strerror(errno));
    contents.append(block, 0, count);
  }
  return contents;
}

bool Exists(const std::string& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool IsFolder(const std::string& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

std::vector<std::string> ListFolder(const std::string& path) {
  std::error_code error;
  std::vector<std::string> paths;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
    if (!entry.path().filename().string().starts_with('.')) paths.push_back(entry.path());
  }
  if (error) FailOn("list", path, error.message());
  std::sort(paths.begin(), paths.end(),
            [](const std::string& a, const std::string& b) { return SortKey(a) < SortKey(b); });
  return paths;
}

std::string Join(const std::string& folder, const std::string& name) {
  return fs::path(folder) / name;
}

std::string BaseName(const std::string& path) {
  const fs::path normal = fs::absolute(path).lexically_normal();
  return normal.has_filename() ? normal.filename() : normal.parent_path().filename();
}

void OutputFiles::Add(const std::string& path, std::string_view contents) {
  std::error_code error;
  // Renaming would fail on a folder, and would replace a device such as /dev/null.
  if (Exists(path) && !fs::is_regular_file(path, error)) FailOn("write", path, "not a plain file");
  pending_.emplace_back(path, contents, Durability::kProcessExit);
}

void OutputFiles::Commit() {
  for (PendingFile& file : pending_) file.Commit();
  pending_.clear();
}

void WriteFile(const std::string& path, std::string_view contents) {
  OutputFiles output;
  output.Add(path, contents);
  output.Commit();
}

ScratchFolder::ScratchFolder() {
  std::error_code error;
  const fs::path parent = fs::temp_directory_path(error);
  if (error) FailOn("use the folder", "$TMPDIR", error.message());
  path_ = parent / "onnxcl-XXXXXX";
  if (mkdtemp(path_.data()) == nullptr) FailOn("create the folder", path_, std::strerror(errno));
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace onnxcl::files
