#pragma once

#include <list>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/atomic_file.h"

namespace onnxcl::files {

std::string ReadFile(const std::string& path);
bool Exists(const std::string& path);
bool IsFolder(const std::string& path);
// The paths in a folder that are not hidden, with "set_2" before "set_10".
std::vector<std::string> ListFolder(const std::string& path);
std::string Join(const std::string& folder, const std::string& name);
std::string BaseName(const std::string& path);

// Files that appear together and whole, or not at all.
class OutputFiles {
 public:
  // Writes under a temporary name, creating folders as needed.
  void Add(const std::string& path, std::string_view contents);
  void Commit();

 private:
  std::list<PendingFile> pending_;
};

void WriteFile(const std::string& path, std::string_view contents);

// A private folder that is removed with its contents.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace onnxcl::files
