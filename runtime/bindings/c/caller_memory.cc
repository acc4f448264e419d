#include "runtime/bindings/c/caller_memory.h"

#include <sys/stat.h>

#include <cerrno>
#include <system_error>
#include <vector>

#include "runtime/base/mapped_file.h"
#include "runtime/bindings/c/status.h"

namespace onnxcl::c_api {
namespace {

[[noreturn]] void FailOnDescriptor(int fd) {
  const std::string cause = std::generic_category().message(errno);
  Fail(ErrorKind::kInvalidInput, "cannot map file descriptor ", fd, ": ", cause);
}

}  // namespace

PendingRelease::~PendingRelease() {
  if (release_ != nullptr) release_(data_);
}

std::shared_ptr<const void> PendingRelease::TakeOwner() {
  if (release_ == nullptr) return nullptr;
  auto owner = std::make_shared<PendingRelease>(release_, data_);
  release_ = nullptr;
  return owner;
}

Bytes AdoptMemory(const void* data, size_t size, PendingRelease& release) {
  if (size == 0) return {};
  const auto* first = static_cast<const std::byte*>(NotNull(data, "data"));
  if (std::shared_ptr<const void> owner = release.TakeOwner()) return {first, size, owner};
  const auto copy = std::make_shared<std::vector<std::byte>>(first, first + size);
  return {copy->data(), size, copy};
}

Bytes MapRange(int fd, int64_t offset, int64_t size) {
  struct stat status = {};
  if (fstat(fd, &status) != 0) FailOnDescriptor(fd);
  CheckArgument(S_ISREG(status.st_mode), "file descriptor ", fd,
                " is not a regular file; read it into memory instead");
  CheckArgument(offset >= 0 && offset <= status.st_size, "offset ", offset,
                " is outside the file of ", status.st_size, " bytes");
  if (size == -1) size = status.st_size - offset;
  // Touching a mapped page beyond the end of the file would kill the process.
  CheckArgument(size >= 0 && size <= status.st_size - offset, size, " bytes at offset ", offset,
                " are outside the file of ", status.st_size, " bytes");
  if (size == 0) return {};

  const auto pages = MapFileRange(fd, offset, size);
  if (!pages) FailOnDescriptor(fd);
  return {.data = pages.get(), .size = static_cast<size_t>(size), .owner = pages, .mapped = true};
}

}  // namespace onnxcl::c_api
