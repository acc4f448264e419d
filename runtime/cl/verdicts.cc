#include "runtime/cl/verdicts.h"

#include <filesystem>

#include "runtime/base/atomic_file.h"
#include "runtime/base/error.h"

namespace onnxcl::ocl {

bool Verdicts::Has(const std::string& key, Verdict verdict) {
  const std::lock_guard lock(mutex_);
  if (known_.contains({key, verdict})) return true;
  std::error_code ignored;
  if (!std::filesystem::exists(PathOf(key, verdict), ignored)) return false;
  // A crash is not kept here, because its file is taken back if the process survives.
  if (verdict != Verdict::kCrashes) known_.emplace(key, verdict);
  return true;
}

void Verdicts::Add(const std::string& key, Verdict verdict) {
  const std::lock_guard lock(mutex_);
  if (!known_.emplace(key, verdict).second || folder_.empty()) return;
  try {
    WriteFileAtomically(PathOf(key, verdict), "", Durability::kProcessExit);
  } catch (const Error&) {
    return;  // The program cache warns of such a folder.
  }
}

std::string Verdicts::PathOf(const std::string& key, Verdict verdict) const {
  constexpr const char* kExtensions[] = {".works", ".fails", ".crashes"};
  if (folder_.empty()) return "";
  return absl::StrCat(folder_, "/", key, kExtensions[static_cast<int>(verdict)]);
}

std::string Verdicts::HowToRetry(const std::string& key, Verdict verdict) const {
  if (folder_.empty()) return "";
  return absl::StrCat(" (delete ", PathOf(key, verdict), " to try again)");
}

}  // namespace onnxcl::ocl
