#include "runtime/cl/program_cache.h"

#include <algorithm>
#include <atomic>
#include <unordered_map>
#include <unordered_set>

#include "absl/strings/str_split.h"
#include "runtime/base/digest.h"
#include "runtime/base/error.h"
#include "runtime/base/parallel.h"
#include "runtime/cl/bundle.h"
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

// Of the file that says in which bundle, and under which name, a source was built.
std::string LinkKey(const std::string& key) { return DigestOf({key, "link"}); }

// NVIDIA's compiler takes longer to start than to build a kernel, and serves one thread at a time.
// A larger bundle would gain little, and delay progress reports and cancellation.
size_t UsualBundleSize(const DeviceInfo& info) { return info.platform == "NVIDIA CUDA" ? 32 : 1; }

}  // namespace

ProgramCache::ProgramCache(const Device& device)
    : ProgramCache(device, UsualBundleSize(device.info())) {}

ProgramCache::ProgramCache(const Device& device, size_t bundle_size)
    : device_(device),
      bundle_size_(bundle_size),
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

std::shared_future<ProgramCache::Built> ProgramCache::GetLater(
    std::function<ProgramSource()> write) {
  auto task = std::make_shared<std::packaged_task<Built()>>([this, write = std::move(write)] {
    const ProgramSource source = write();
    Entry& entry = EntryFor(source);
    const KeptSignalHandlers handlers;
    Fill(entry, source);
    if (store_) store_->Trim();
    return Built{&*entry.program, entry.key};
  });
  const std::shared_future<Built> built = task->get_future();
  background_.Start([task] { (*task)(); });
  return built;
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
  const std::vector<std::vector<Job>> batches = Batches(jobs);
  const auto work = [&](size_t i) {
    if (batches[i].size() > 1) BuildTogether(batches[i]);
    for (const Job& job : batches[i]) {
      Fill(*job.entry, *job.source);
      ++done;
    }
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
  ForEachInParallel(batches.size(), work, threads, report);
  report();
}

std::vector<std::vector<ProgramCache::Job>> ProgramCache::Batches(std::vector<Job> jobs) {
  std::ranges::stable_sort(jobs, {}, [](const Job& job) { return job.source->family; });
  std::vector<std::vector<Job>> batches;
  std::map<std::pair<std::string, decltype(ProgramSource::edit_binary)>, size_t> open;
  for (const Job& job : jobs) {
    const std::string& key = job.entry->key;
    if (bundle_size_ == 1 || verdicts_.Has(key, Verdict::kCrashes) ||
        (store_ && (store_->Has(key) || store_->Has(LinkKey(key))))) {
      batches.push_back({job});
      continue;
    }
    size_t& at = open.try_emplace({job.source->options, job.source->edit_binary}, batches.size())
                     .first->second;
    if (at < batches.size() && batches[at].size() == bundle_size_) at = batches.size();
    if (at == batches.size()) batches.emplace_back();
    batches[at].push_back(job);
  }
  return batches;
}

void ProgramCache::BuildTogether(const std::vector<Job>& jobs) {
  std::vector<const ProgramSource*> parts;
  for (const Job& job : jobs) parts.push_back(job.source);
  const Bundle bundle = BundleOf(parts);
  const std::string key = KeyOf(bundle.source);
  try {
    const Program program = Build(key, bundle.source);
    for (size_t i = 0; i < jobs.size(); ++i) {
      Entry& entry = *jobs[i].entry;
      const std::lock_guard lock(entry.mutex);
      if (entry.ready) continue;
      entry.program = program.WithKernel(bundle.kernel_names[i]);
      Save(LinkKey(entry.key), [&] { return absl::StrCat(key, " ", bundle.kernel_names[i]); });
      ++built_;
      entry.ready = true;
    }
  } catch (const Error& error) {
    // Built one by one, only the kernel that is at fault fails.
    if (error.kind() != ErrorKind::kDevice) throw;
  }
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
  Save(key, [&] { return program.Binary(); });
  return program;
}

std::optional<Program> ProgramCache::Load(const std::string& key, const ProgramSource& source) {
  if (!store_) return std::nullopt;
  try {
    const std::optional<std::string> binary = store_->Load(key);
    return binary ? Program::FromBinary(device_, source, *binary) : LoadFromBundle(key, source);
  } catch (const Error&) {
    return std::nullopt;  // The driver changed without changing its version.
  }
}

std::optional<Program> ProgramCache::LoadFromBundle(const std::string& key,
                                                    const ProgramSource& source) {
  const std::optional<std::string> link = store_->Load(LinkKey(key));
  if (!link) return std::nullopt;
  const std::pair<std::string, std::string> place = absl::StrSplit(*link, ' ');
  const auto& [bundle_key, kernel_name] = place;
  const std::lock_guard lock(mutex_);
  if (!bundles_.contains(bundle_key)) {
    const std::optional<std::string> binary = store_->Load(bundle_key);
    if (!binary) return std::nullopt;
    const ProgramSource named = {.kernel_name = kernel_name, .text = "", .options = source.options};
    bundles_.emplace(bundle_key, Program::FromBinary(device_, named, *binary));
  }
  return bundles_.at(bundle_key).WithKernel(kernel_name);
}

void ProgramCache::Save(const std::string& key, const std::function<std::string()>& contents) {
  if (!store_) return;
  try {
    const std::string binary = contents();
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
