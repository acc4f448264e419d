#include "frontend/import/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <string_view>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "runtime/base/error.h"
#include "runtime/base/mapped_file.h"

namespace onnxcl::frontend {
namespace {

namespace fs = std::filesystem;

struct FileKind {
  size_t offset;
  std::string_view magic;
  const char* description;
};

// None of these can start a ModelProto that an exporter wrote.
constexpr FileKind kOtherKinds[] = {
    {0, "version https://git-lfs", "a Git LFS pointer: run `git lfs pull` to get the model itself"},
    {0, "PK\x03\x04", "a zip archive, such as a PyTorch checkpoint: export it to ONNX first"},
    {0, "\x80\x02", "a pickle, such as a PyTorch checkpoint: export it to ONNX first"},
    {0, "\x80\x03", "a pickle, such as a PyTorch checkpoint: export it to ONNX first"},
    {0, "\x80\x04", "a pickle, such as a PyTorch checkpoint: export it to ONNX first"},
    {0, "\x80\x05", "a pickle, such as a PyTorch checkpoint: export it to ONNX first"},
    {4, "TFL3", "a TFLite model: convert it to ONNX first"},
    {4, "ORTM",
     "an onnxruntime .ort file: use the .onnx file that it was made from, or export the model "
     "again without converting it"},
    {0, "GGUF", "a GGUF file"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model: convert it to ONNX first"},
    {0, "\x1f\x8b", "a gzip archive: unpack it first"},
    {0, "\x93NUMPY", "a NumPy array"},
    {0, "\x89PNG", "a PNG image"},
    {0, "\xff\xd8\xff", "a JPEG image"},
    {5, std::string_view("\0\0\0{\"", 5), "a safetensors file, which holds weights but no graph"},
};

std::string LastSystemError() { return std::generic_category().message(errno); }

bool IsInside(const fs::path& file, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first ==
         folder.end();
}

void RequirePlainLocation(const std::string& location) {
  const fs::path path(location);
  ONNXCL_REQUIRE(!location.empty() && location.find('\0') == std::string::npos,
                 "external data has no valid location");
  ONNXCL_REQUIRE(path.is_relative() && std::find(path.begin(), path.end(), "..") == path.end(),
                 "external data '", location, "' is outside the model's folder");
}

// Follows links. They may leave the model's folder only for the folder where the model file really
// is, as in a Hugging Face cache.
std::string Resolve(const ModelSource& source, const std::string& location) {
  std::error_code error;
  const std::string& model_path = source.path;
  const fs::path named = source.external_folder.empty()
                             ? fs::absolute(model_path, error).parent_path()
                             : fs::path(source.external_folder);
  const fs::path folder = fs::weakly_canonical(fs::absolute(named, error), error);
  const fs::path file = fs::canonical(folder / location, error);
  ONNXCL_REQUIRE(
      !error, "cannot open the external weights file '", location, "': ", error.message(),
      "; it belongs ",
      source.external_folder.empty() ? "beside the model" : "in " + source.external_folder);
  const fs::path real_folder = fs::canonical(model_path, error).parent_path();
  ONNXCL_REQUIRE(IsInside(file, folder) || file.parent_path() == real_folder, "external data '",
                 location, "' is a link that leads outside the model's folder");
  return file.string();
}

}  // namespace

Bytes MapFile(const std::string& path) {
  // Without O_NONBLOCK, opening a pipe would wait for ever.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  ONNXCL_REQUIRE(descriptor >= 0, "cannot open the file: ", LastSystemError());
  const absl::Cleanup closer = [descriptor] { close(descriptor); };
  struct stat status = {};
  ONNXCL_REQUIRE(fstat(descriptor, &status) == 0, "cannot read the file: ", LastSystemError());
  ONNXCL_REQUIRE(!S_ISDIR(status.st_mode), "this is a folder, not a file");
  ONNXCL_REQUIRE(S_ISREG(status.st_mode), "this is not a regular file");
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  const auto pages = MapFileRange(descriptor, 0, status.st_size);
  if (!pages) Fail(ErrorKind::kLimit, "cannot map the file: ", LastSystemError());
  return {.data = pages.get(), .size = size, .owner = pages, .mapped = true};
}

void RefuseOtherFileKinds(const Bytes& bytes) {
  ONNXCL_REQUIRE(bytes.size > 0, "the file is empty");
  const std::string_view text(reinterpret_cast<const char*>(bytes.data), bytes.size);
  for (const FileKind& kind : kOtherKinds) {
    ONNXCL_REQUIRE(text.size() < kind.offset || !text.substr(kind.offset).starts_with(kind.magic),
                   "this is not an ONNX model but ", kind.description);
  }
  const size_t first = text.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  const char start = first == std::string_view::npos ? ' ' : text[first];
  ONNXCL_REQUIRE(start != '<',
                 "this is not an ONNX model but an HTML or XML page: download the raw file");
  ONNXCL_REQUIRE(start != '{', "this is not an ONNX model but JSON text");
}

const Bytes& ExternalFiles::Open(const std::string& location) {
  if (const auto known = opened_.find(location); known != opened_.end()) return known->second;
  RequirePlainLocation(location);
  if (source_.read_external) return opened_[location] = source_.read_external(location);
  ONNXCL_REQUIRE(!source_.path.empty() || !source_.external_folder.empty(),
                 "the weights are in the external file '", location,
                 "': load the model from its path, or supply a reader for external files or "
                 "external_data_dir");
  const std::string path = Resolve(source_, location);
  try {
    return opened_[location] = MapFile(path);
  } catch (const Error& error) {
    throw error.WithContext("external weights file '" + location + "'");
  }
}

}  // namespace onnxcl::frontend
