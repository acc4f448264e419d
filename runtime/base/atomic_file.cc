#include "runtime/base/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>
#include <system_error>
#include <utility>

#include "runtime/base/error.h"

namespace onnxcl {
namespace {

bool WriteAll(int file, std::string_view contents) {
  while (!contents.empty()) {
    const ssize_t written = write(file, contents.data(), contents.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) contents.remove_prefix(written);
  }
  return true;
}

bool ReadAll(int file, std::string& contents) {
  for (size_t done = 0; done < contents.size();) {
    const ssize_t count = read(file, contents.data() + done, contents.size() - done);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    if (count > 0) done += count;
  }
  return true;
}

[[noreturn]] void FailToWrite(const std::string& path, int error) {
  Fail(ErrorKind::kInvalidInput, "cannot write ", path, ": ",
       std::generic_category().message(error));
}

}  // namespace

PendingFile::PendingFile(std::string path, std::string_view contents, Durability durability)
    : path_(std::move(path)),
      partial_(absl::StrCat(path_, std::string(kPartialFileMarker), getpid(), "-",
                            std::random_device()())) {
  std::error_code folder_error;
  const std::filesystem::path folder = std::filesystem::path(path_).parent_path();
  if (!folder.empty()) std::filesystem::create_directories(folder, folder_error);
  if (folder_error) FailToWrite(path_, folder_error.value());

  const int file = open(partial_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file < 0) FailToWrite(path_, errno);
  int error = 0;
  if (!WriteAll(file, contents)) error = errno;
  if (error == 0 && durability == Durability::kPowerLoss && fsync(file) != 0) error = errno;
  if (close(file) != 0 && error == 0) error = errno;
  if (error != 0) {
    unlink(partial_.c_str());
    FailToWrite(path_, error);
  }
}

PendingFile::~PendingFile() {
  if (!partial_.empty()) unlink(partial_.c_str());
}

void PendingFile::Commit() {
  if (std::rename(partial_.c_str(), path_.c_str()) != 0) FailToWrite(path_, errno);
  partial_.clear();
}

void WriteFileAtomically(const std::string& path, std::string_view contents,
                         Durability durability) {
  PendingFile(path, contents, durability).Commit();
}

std::optional<std::string> TryReadFile(const std::string& path, size_t max_bytes) {
  // Without O_NONBLOCK, opening a named pipe would hang.
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return std::nullopt;
  std::optional<std::string> contents;
  struct stat status = {};
  if (fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_size <= max_bytes) {
    contents.emplace(status.st_size, '\0');
    if (!ReadAll(file, *contents)) contents.reset();
  }
  close(file);
  return contents;
}

}  // namespace onnxcl
