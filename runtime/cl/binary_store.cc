#include "runtime/cl/binary_store.h"

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <vector>

#include "absl/strings/str_cat.h"
#include "runtime/base/atomic_file.h"
#include "runtime/base/digest.h"

namespace onnxcl::ocl {
namespace {

namespace fs = std::filesystem;

constexpr const char* kMagic = "onnxcl program 1";
constexpr const char* kExtension = ".program";
constexpr size_t kLargestFile = size_t{256} << 20;
constexpr std::chrono::hours kLongestWrite(1);

std::string Header(const std::string& key, std::string_view binary) {
  return absl::StrCat(kMagic, "\n", key, "\n", Digest(binary), "\n");
}

struct CacheFile {
  fs::file_time_type used;
  int64_t bytes;
  fs::path path;
};

// Errors are ignored throughout: another process may be deleting the same files.
std::vector<CacheFile> ListFiles(const std::string& folder) {
  std::vector<CacheFile> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code missing;
    const auto bytes = static_cast<int64_t>(entry->file_size(missing));
    if (missing) continue;
    const fs::file_time_type used = entry->last_write_time(missing);
    if (!missing) files.push_back({used, bytes, entry->path()});
  }
  return files;
}

bool IsAbandonedWrite(const CacheFile& file) {
  return file.path.stem().extension() == kExtension &&
         file.path.extension().string().starts_with(kPartialFileMarker) &&
         file.used + kLongestWrite < fs::file_time_type::clock::now();
}

}  // namespace

std::string EncodeCacheFile(const std::string& key, std::string_view binary) {
  return Header(key, binary).append(binary);
}

std::optional<std::string> DecodeCacheFile(const std::string& key, std::string_view file) {
  const size_t header_size = Header(key, "").size();
  if (file.size() <= header_size) return std::nullopt;
  const std::string_view binary = file.substr(header_size);
  if (!file.starts_with(Header(key, binary))) return std::nullopt;
  return std::string(binary);
}

BinaryStore::BinaryStore(std::string folder, int64_t max_bytes)
    : folder_(std::move(folder)), max_bytes_(max_bytes) {}

bool BinaryStore::Has(const std::string& key) const {
  std::error_code error;
  return std::filesystem::exists(PathOf(key), error);
}

std::optional<std::string> BinaryStore::Load(const std::string& key) const {
  const std::optional<std::string> file = TryReadFile(PathOf(key), kLargestFile);
  if (!file) return std::nullopt;
  std::error_code read_only;
  fs::last_write_time(PathOf(key), fs::file_time_type::clock::now(), read_only);
  return DecodeCacheFile(key, *file);
}

void BinaryStore::Save(const std::string& key, std::string_view binary) const {
  WriteFileAtomically(PathOf(key), EncodeCacheFile(key, binary), Durability::kProcessExit);
}

void BinaryStore::Trim() const {
  std::vector<CacheFile> files = ListFiles(folder_);
  std::ranges::sort(files, std::ranges::greater(), &CacheFile::used);
  int64_t total = 0;
  for (const CacheFile& file : files) {
    const bool is_entry = file.path.extension() == kExtension;
    if (is_entry) total += file.bytes;
    std::error_code ignored;
    if (is_entry ? total > max_bytes_ : IsAbandonedWrite(file)) fs::remove(file.path, ignored);
  }
}

std::string BinaryStore::PathOf(const std::string& key) const {
  return absl::StrCat(folder_, "/", key, kExtension);
}

}  // namespace onnxcl::ocl
