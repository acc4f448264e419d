#include <algorithm>
#include <cstring>
#include <memory>

#include "runtime/base/error.h"
#include "tools/tensor_files/numpy.h"
#include "tools/tensor_files/text.h"

#ifdef ONNXCL_FILE_LIBRARIES
#include <minizip/unzip.h>
#endif

namespace onnxcl::files {

bool IsNpz(std::string_view bytes) {
  return bytes.starts_with("PK\x03\x04") || bytes.starts_with("PK\x05\x06");
}

#ifdef ONNXCL_FILE_LIBRARIES
namespace {

// Lets minizip read from memory.
struct Stream {
  std::string_view bytes;
  uint64_t position = 0;
};

uLong ReadStream(void* /*opaque*/, void* handle, void* buffer, uLong size) {
  auto& stream = *static_cast<Stream*>(handle);
  const size_t count = stream.bytes.copy(static_cast<char*>(buffer), size, stream.position);
  stream.position += count;
  return count;
}

long SeekStream(void* /*opaque*/, void* handle, ZPOS64_T offset, int origin) {
  auto& stream = *static_cast<Stream*>(handle);
  if (origin == ZLIB_FILEFUNC_SEEK_CUR) offset += stream.position;
  if (origin == ZLIB_FILEFUNC_SEEK_END) offset += stream.bytes.size();
  if (offset > stream.bytes.size()) return -1;
  stream.position = offset;
  return 0;
}

unzFile OpenArchive(Stream& stream) {
  zlib_filefunc64_def functions = {};
  functions.opaque = &stream;
  functions.zopen64_file = [](void* opaque, const void*, int) { return opaque; };
  functions.zread_file = ReadStream;
  functions.zseek64_file = SeekStream;
  functions.ztell64_file = [](void*, void* handle) -> ZPOS64_T {
    return static_cast<Stream*>(handle)->position;
  };
  functions.zclose_file = functions.zerror_file = [](void*, void*) { return 0; };
  return unzOpen2_64("", &functions);
}

void Require(bool condition, const char* damage) {
  if (!condition) Fail(ErrorKind::kInvalidInput, "damaged .npz file: ", damage);
}

std::string MemberName(unzFile archive) {
  char name[1024] = {};
  Require(unzGetCurrentFileInfo64(archive, nullptr, name, sizeof(name) - 1, nullptr, 0, nullptr,
                                  0) == UNZ_OK,
          "its directory cannot be read");
  return name;
}

// Grows as data arrives, since the size that the archive states cannot be trusted.
std::string ReadMember(unzFile archive, int64_t max_bytes) {
  Require(unzOpenCurrentFile(archive) == UNZ_OK, "an array cannot be opened");
  std::string contents;
  std::string block(size_t{1} << 16, '\0');
  while (const int count = unzReadCurrentFile(archive, block.data(), block.size())) {
    Require(count > 0, "an array cannot be unpacked");
    contents.append(block, 0, count);
    if (static_cast<int64_t>(contents.size()) > max_bytes) {
      Fail(ErrorKind::kLimit, "the archive unpacks to more than --max-tensor-bytes");
    }
  }
  Require(unzCloseCurrentFile(archive) == UNZ_OK, "an array has a wrong checksum");
  return contents;
}

}  // namespace

std::vector<NamedTensor> ParseNpz(std::string_view bytes, int64_t max_bytes) {
  constexpr std::string_view kSuffix = ".npy";
  Stream stream = {bytes};
  const std::unique_ptr<void, int (*)(unzFile)> archive(OpenArchive(stream), unzClose);
  Require(archive != nullptr, "it is truncated, empty or no zip archive");
  std::vector<NamedTensor> arrays;
  for (int status = unzGoToFirstFile(archive.get()); status != UNZ_END_OF_LIST_OF_FILE;
       status = unzGoToNextFile(archive.get())) {
    Require(status == UNZ_OK, "its directory cannot be read");
    std::string name = MemberName(archive.get());
    if (!name.ends_with(kSuffix)) continue;
    name.resize(name.size() - kSuffix.size());
    const std::string contents = ReadMember(archive.get(), max_bytes);
    max_bytes -= static_cast<int64_t>(contents.size());
    try {
      arrays.push_back({name, ParseNpy(contents)});
    } catch (const Error& error) {
      throw error.WithContext("array '" + Printable(name) + "'");
    }
  }
  if (arrays.empty()) {
    Fail(ErrorKind::kInvalidInput,
         "the zip archive holds no NumPy arrays; save PyTorch tensors with numpy.save");
  }
  return arrays;
}

#else

std::vector<NamedTensor> ParseNpz(std::string_view /*bytes*/, int64_t /*max_bytes*/) {
  Fail(ErrorKind::kUnsupported, "this build does not read .npz files; pass .npy or .pb");
}

#endif

}  // namespace onnxcl::files
