#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "runtime/base/background.h"
#include "runtime/cl/binary_store.h"
#include "runtime/cl/program.h"
#include "runtime/cl/verdicts.h"

namespace onnxcl::ocl {

// A device's programs: from memory, else from the cache folder, else from source. Thread-safe.
// Programs live as long as the device. A cache that cannot be used only costs a rebuild.
class ProgramCache {
 public:
  explicit ProgramCache(const Device& device);
  // Builds up to that many sources together, as a Bundle.
  ProgramCache(const Device& device, size_t bundle_size);

  struct Built {
    const Program* program;
    // See KeyOf.
    std::string key;
  };

  const Program& Get(const ProgramSource& source);
  // One program for each source, built on several threads. The log and `checkpoint`, which may
  // throw to give up, are called only on this one. After a failure, what was built stays cached.
  std::vector<const Program*> GetAll(Span<const ProgramSource*> sources,
                                     const std::function<void()>& checkpoint = {});
  // Writes and builds a source on another thread, and logs nothing. Closing the device, and the
  // end of the process, wait for that.
  std::shared_future<Built> GetLater(std::function<ProgramSource()> write);

  // A Digest of the source, its build options, and the device and driver.
  std::string KeyOf(const ProgramSource& source) const;
  Verdicts& verdicts() { return verdicts_; }

  int64_t built() const { return built_; }
  int64_t loaded() const { return loaded_; }

 private:
  struct Entry {
    std::string key;
    std::mutex mutex;
    std::optional<Program> program;
    std::atomic<bool> ready = false;
  };
  struct Job {
    Entry* entry;
    const ProgramSource* source;
  };

  Entry& EntryFor(const ProgramSource& source);
  void RunJobs(const std::vector<Job>& jobs, const std::function<void()>& checkpoint);
  std::vector<std::vector<Job>> Batches(std::vector<Job> jobs);
  void BuildTogether(const std::vector<Job>& jobs);
  void Fill(Entry& entry, const ProgramSource& source);
  Program Build(const std::string& key, const ProgramSource& source);
  std::optional<Program> Load(const std::string& key, const ProgramSource& source);
  std::optional<Program> LoadFromBundle(const std::string& key, const ProgramSource& source);
  void Save(const std::string& key, const std::function<std::string()>& contents);
  void WarnOnceOfFailedSave();

  const Device& device_;
  size_t bundle_size_;
  std::string device_key_;
  std::optional<BinaryStore> store_;
  Verdicts verdicts_;
  std::atomic<int64_t> built_ = 0;
  std::atomic<int64_t> loaded_ = 0;

  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
  // Those that were loaded from the folder.
  std::map<std::string, Program> bundles_;
  std::string save_failure_;
  bool warned_ = false;
  // Last, since its work uses the rest.
  Background background_;
};

}  // namespace onnxcl::ocl
