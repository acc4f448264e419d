#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace onnxcl {

// Begins the suffix of the temporary file that a killed process may leave beside its target.
inline constexpr std::string_view kPartialFileMarker = ".partial-";

enum class Durability {
  kPowerLoss,    // Syncs the contents before they replace the old ones.
  kProcessExit,  // Quicker, for files whose readers check them and can make them again.
};

// New contents, written beside their file (creating its folders) and removed unless committed.
// Failures are kInvalidInput, and name the path and the cause.
class PendingFile {
 public:
  PendingFile(std::string path, std::string_view contents, Durability durability);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  void Commit();

 private:
  std::string path_;
  std::string partial_;
};

// Replaces the file, creating its folders, so that readers see all the old contents or all the new.
// On failure the old file stays, and kInvalidInput names the path and the cause.
void WriteFileAtomically(const std::string& path, std::string_view contents,
                         Durability durability = Durability::kPowerLoss);

// Empty unless `path` is a readable regular file of at most `max_bytes`.
std::optional<std::string> TryReadFile(const std::string& path, size_t max_bytes);

}  // namespace onnxcl
