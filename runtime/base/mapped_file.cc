#include "runtime/base/mapped_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

namespace onnxcl {

std::shared_ptr<const std::byte> MapFileRange(int descriptor, int64_t offset, int64_t size) {
  const int64_t lead = offset % sysconf(_SC_PAGESIZE);
  if (!std::in_range<size_t>(lead + size) || !std::in_range<off_t>(offset)) {
    errno = EFBIG;
    return nullptr;
  }
  const auto length = static_cast<size_t>(lead + size);
  void* start = mmap(nullptr, length, PROT_READ, MAP_PRIVATE, descriptor, offset - lead);
  if (start == MAP_FAILED) return nullptr;
  return {static_cast<const std::byte*>(start) + lead,
          [start, length](const std::byte* /*first*/) { munmap(start, length); }};
}

}  // namespace onnxcl
