#pragma once

#include <mutex>
#include <set>
#include <string>

namespace onnxcl::ocl {

enum class Verdict { kWorks, kFails, kCrashes };

// What is known of programs on one device, by keys (Digests). Each fact is an empty file, so any
// number of threads and processes may share the folder.
class Verdicts {
 public:
  // With an empty `folder` they last as long as this.
  explicit Verdicts(std::string folder) : folder_(std::move(folder)) {}

  bool Has(const std::string& key, Verdict verdict);
  // One that cannot be written only has to be found again.
  void Add(const std::string& key, Verdict verdict);
  // Empty without a folder.
  std::string PathOf(const std::string& key, Verdict verdict) const;
  // " (delete PATH to try again)", if there is such a file.
  std::string HowToRetry(const std::string& key, Verdict verdict) const;

 private:
  std::string folder_;
  std::mutex mutex_;
  std::set<std::pair<std::string, Verdict>> known_;
};

}  // namespace onnxcl::ocl
