#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace onnxcl::ocl {

// The contents of a cache file, and back. Decoding gives nothing unless the file is whole, of this
// format version and made for `key`.
std::string EncodeCacheFile(const std::string& key, std::string_view binary);
std::optional<std::string> DecodeCacheFile(const std::string& key, std::string_view file);

// Program binaries in a folder, one file for each key (a Digest). Any number of threads and
// processes may share the folder.
class BinaryStore {
 public:
  BinaryStore(std::string folder, int64_t max_bytes);

  bool Has(const std::string& key) const;
  std::optional<std::string> Load(const std::string& key) const;
  // Throws if the file cannot be written.
  void Save(const std::string& key, std::string_view binary) const;
  // Deletes the least recently used files past the size cap, and those of abandoned writes.
  void Trim() const;

 private:
  std::string PathOf(const std::string& key) const;

  std::string folder_;
  int64_t max_bytes_;
};

}  // namespace onnxcl::ocl
