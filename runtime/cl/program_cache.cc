#include "runtime/cl/program_cache.h"

#include <algorithm>
#include <atomic>
#include <unordered_map>
#include <unordered_set>

#include "runtime/base/digest.h"
#include "runtime/base/error.h"
#include "runtime/base/parallel.h"
#include "runtime/cl/signals.h"

namespace onnxcl::ocl {
namespace {

std::string DigestOf(std::initializer_list<std::string_view> parts) {
  std::string joined;
  for (const std::string_view part : parts) {
    absl::StrAppend(&joined, part.size(), ":");
    joined.append(part);
  }
  return Digest(joined);
}

}  // namespace

ProgramCache::ProgramCache(const Device& device)
    : device_(device),
      verdicts_(device.options().cache_dir.empty() ? "" : device.options().cache_dir + "/checks") {
  // Some drivers give their real release only in the device version.
  const DeviceInfo& info = device.info();
  device_key_ = DigestOf({info.name, info.vendor, info.version, info.driver_version, info.platform,
                          info.platform_version, info.extensions, std::to_string(sizeof(void*))});
  if (device.pacing().slice_ms > 0) device_key_ += " in slices";
  const DeviceOptions& options = device.options();
  if (!options.cache_dir.empty()) {
    store_.emplace(options.cache_dir + "/programs", options.max_cache_bytes);
  }
}

const Program& ProgramCache::Get(const ProgramSource& source) { return *GetAll({&source})[0]; }

std::vector<const Program*> ProgramCache::GetAll(Span<const ProgramSource*> sources,
                                                 const std::function<void()>& checkpoint) {
  std::unordered_map<const ProgramSource*, Entry*> entries;
  std::unordered_set<const Entry*> queued;
  std::vector<Job> jobs;
  for (const ProgramSource* source : sources) {
    Entry*& entry = entries[source];
    if (entry == nullptr) entry = &EntryFor(*source);
    if (!entry->ready && queued.insert(entry).second) jobs.push_back({entry, source});
  }
  if (!jobs.empty()) {
    const int64_t built_before = built_;
    RunJobs(jobs, checkpoint);
    if (store_ && built_ != built_before) store_->Trim();
    WarnOnceOfFailedSave();
  }
  std::vector<const Program*> programs;
  programs.reserve(sources.size());
  for (const ProgramSource* source : sources) programs.push_back(&*entries[source]->program);
  return programs;
}

std::string ProgramCache::KeyOf(const ProgramSource& source) const {
  return DigestOf({device_key_, source.kernel_name, source.text, source.options,
                   source.edit_binary != nullptr ? "edited" : ""});
}

ProgramCache::Entry& ProgramCache::EntryFor(const ProgramSource& source) {
  const std::string key = KeyOf(source);
  const std::lock_guard lock(mutex_);
  const auto [position, is_new] = entries_.try_emplace(key);
  if (is_new) position->second.key = key;
  return position->second;
}

void ProgramCache::RunJobs(const std::vector<Job>& jobs, const std::function<void()>& checkpoint) {
  const KeptSignalHandlers handlers;
  const int64_t built_before = built_;
  std::atomic<size_t> done = 0;
  const auto work = [&](size_t i) {
    Fill(*jobs[i].entry, *jobs[i].source);
    ++done;
  };
  size_t reported = 0;
  const auto report = [&] {
    if (checkpoint) checkpoint();
    if (built_ == built_before || reported == done) return;
    reported = done;
    device_.Log(LogLevel::kProgress,
                absl::StrCat("compiling kernels: ", reported, " of ", jobs.size()));
  };

  const size_t threads = device_.info().thread_safe ? ParallelWorkers() : 1;
  ForEachInParallel(jobs.size(), work, threads, report);
  report();
}

void ProgramCache::Fill(Entry& entry, const ProgramSource& source) {
  const std::lock_guard lock(entry.mutex);
  if (entry.ready) return;
  entry.program = Load(entry.key, source);
  if (entry.program) {
    ++loaded_;
  } else {
    entry.program = Build(entry.key, source);
    ++built_;
  }
  entry.ready = true;
}

Program ProgramCache::Build(const std::string& key, const ProgramSource& source) {
  if (verdicts_.Has(key, Verdict::kCrashes)) {
    Fail(ErrorKind::kDevice, "kernel ", source.kernel_name, " crashed the compiler of ",
         device_.info().name, " before", verdicts_.HowToRetry(key, Verdict::kCrashes));
  }
  const CrashNote note(verdicts_.PathOf(key, Verdict::kCrashes), CrashNote::Blames::kThisThread);
  Program program = Program::FromSource(device_, source);
  // Some drivers generate code only when they are asked for the binary.
  Save(key, program);
  return program;
}

std::optional<Program> ProgramCache::Load(const std::string& key, const ProgramSource& source) {
  const std::optional<std::string> binary = store_ ? store_->Load(key) : std::nullopt;
  if (!binary) return std::nullopt;
  try {
    return Program::FromBinary(device_, source, *binary);
  } catch (const Error&) {
    return std::nullopt;  // The driver changed without changing its version.
  }
}

void ProgramCache::Save(const std::string& key, const Program& program) {
  if (!store_) return;
  try {
    const std::string binary = program.Binary();
    if (!binary.empty()) store_->Save(key, binary);
  } catch (const Error& error) {
    const std::lock_guard lock(mutex_);
    save_failure_ = error.what();
  }
}

void ProgramCache::WarnOnceOfFailedSave() {
  std::unique_lock lock(mutex_);
  if (warned_ || save_failure_.empty()) return;
  warned_ = true;
  const std::string message = "compiled kernels are not being cached: " + save_failure_;
  lock.unlock();
  device_.Log(LogLevel::kWarning, message);
}

}  // namespace onnxcl::ocl
