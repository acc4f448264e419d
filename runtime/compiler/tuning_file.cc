#include "runtime/compiler/tuning_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "runtime/base/atomic_file.h"
#include "runtime/base/error.h"

namespace onnxcl::compiler {
namespace {

namespace fs = std::filesystem;

constexpr const char* kMagic = "onnxcl tuning ";
constexpr int kVersion = 2;
constexpr size_t kLargestFile = size_t{64} << 20;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

std::string_view WithoutByteOrderMark(std::string_view text) {
  return text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

void CheckHeader(absl::string_view line) {
  if (line.substr(0, 2) == "\xFF\xFE" || line.substr(0, 2) == "\xFE\xFF") {
    Fail(ErrorKind::kInvalidInput, "it is in UTF-16; save it as UTF-8");
  }
  int version = 0;
  if (!absl::ConsumePrefix(&line, kMagic) || !absl::SimpleAtoi(line, &version) || version < 1) {
    Fail(ErrorKind::kInvalidInput, "it does not begin with '", kMagic, kVersion, "'");
  }
  if (version > kVersion) {
    Fail(ErrorKind::kUnsupported, "it has version ", version, ", and this release reads ",
         kVersion);
  }
}

// `section` is null before the first device line.
void ParseLine(absl::string_view line, TuningFile& file, TunedChoices*& section) {
  if (line.empty() || line.front() == '#') return;
  if (std::ranges::any_of(line, absl::ascii_iscntrl)) {
    Fail(ErrorKind::kInvalidInput, "unexpected control character");
  }
  if (absl::ConsumePrefix(&line, "device ")) {
    section = &file[std::string(absl::StripAsciiWhitespace(line))];
    return;
  }
  std::vector<std::string> fields = absl::StrSplit(line, ' ', absl::SkipEmpty());
  if (section == nullptr || fields.size() < 2) {
    Fail(ErrorKind::kInvalidInput, "expected 'device NAME' and then lines of 'PROBLEM CHOICE'");
  }
  (*section)[fields[0]] = {planner::Choice::Parse(fields[1]),
                           absl::StrJoin(fields.begin() + 2, fields.end(), " ")};
}

bool Exists(const std::string& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

std::string ReadText(const std::string& path) {
  std::optional<std::string> text = TryReadFile(path, kLargestFile);
  if (!text) Fail(ErrorKind::kInvalidInput, "cannot read '", path, "'");
  return std::move(*text);
}

// Makes writers take turns. The lock is on the folder, because a write replaces the file.
class FolderLock {
 public:
  explicit FolderLock(const std::string& file) {
    const fs::path folder = fs::absolute(file).parent_path();
    std::error_code ignored;
    fs::create_directories(folder, ignored);
    descriptor_ = open(folder.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor_ >= 0) flock(descriptor_, LOCK_EX);
  }
  ~FolderLock() {
    if (descriptor_ >= 0) close(descriptor_);
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

 private:
  int descriptor_;
};

TuningFile ReadForUpdate(const ocl::Device& device, const std::string& path, bool is_in_cache) {
  if (!Exists(path)) return {};
  const std::string text = ReadText(path);
  try {
    return ParseTuningFile(text);
  } catch (const Error& error) {
    const bool is_ours =
        is_in_cache || text.empty() || WithoutByteOrderMark(text).starts_with(kMagic);
    if (!is_ours || error.kind() == ErrorKind::kUnsupported) {
      Fail(ErrorKind::kInvalidInput, "cannot add to '", path, "': ", error.what());
    }
    if (text.empty()) return {};
    WriteFileAtomically(path + ".damaged", text);
    device.Log(LogLevel::kWarning, absl::StrCat("the tuning file is damaged (", error.what(),
                                                "), and is now ", path, ".damaged"));
    return {};
  }
}

// Format 1 names the exact sizes of one run, where a key now names a class by a size with a "~".
// Gives the largest ratio between such sizes, or nothing if the keys differ in anything else.
std::optional<double> SizeRatio(const std::string& outline, const std::string& old_key) {
  const std::vector<absl::string_view> ours = absl::StrSplit(outline, absl::ByAnyChar(",x"));
  const std::vector<absl::string_view> theirs = absl::StrSplit(old_key, absl::ByAnyChar(",x"));
  if (ours.size() != theirs.size()) return std::nullopt;
  double ratio = 1;
  for (size_t i = 0; i < ours.size(); ++i) {
    absl::string_view part = ours[i];
    const bool varies = absl::ConsumePrefix(&part, "~");
    if (part == theirs[i]) continue;
    int64_t a = 0;
    int64_t b = 0;
    if (!varies || !absl::SimpleAtoi(part, &a) || !absl::SimpleAtoi(theirs[i], &b) ||
        std::min(a, b) < 1) {
      return std::nullopt;
    }
    ratio =
        std::max(ratio, static_cast<double>(std::max(a, b)) / static_cast<double>(std::min(a, b)));
  }
  return ratio;
}

}  // namespace

TuningFile ParseTuningFile(std::string_view text) {
  std::string spaced(WithoutByteOrderMark(text));
  std::ranges::replace(spaced, '\t', ' ');
  const std::vector<absl::string_view> lines = absl::StrSplit(spaced, '\n');
  CheckHeader(lines.empty() ? "" : lines.front());
  if (!text.ends_with('\n')) Fail(ErrorKind::kInvalidInput, "its last line is cut short");
  TuningFile file;
  TunedChoices* section = nullptr;
  for (size_t i = 1; i < lines.size(); ++i) {
    try {
      ParseLine(absl::StripAsciiWhitespace(lines[i]), file, section);
    } catch (const Error& error) {
      throw error.WithContext(absl::StrCat("line ", i + 1));
    }
  }
  return file;
}

std::string FormatTuningFile(const TuningFile& file) {
  std::string text = absl::StrCat(kMagic, kVersion, "\n");
  for (const auto& [name, choices] : file) {
    absl::StrAppend(&text, "\ndevice ", name, "\n");
    for (const auto& [key, tuned] : choices) {
      absl::StrAppend(&text, key, " ", tuned.choice.ToString(), tuned.remark.empty() ? "" : " ",
                      tuned.remark, "\n");
    }
  }
  return text;
}

std::string SectionName(const ocl::DeviceInfo& device, const ModelOptions& options) {
  std::string name = device.name;
  std::ranges::replace_if(name, absl::ascii_iscntrl, ' ');
  absl::StripAsciiWhitespace(&name);
  if (name.empty()) name = "unnamed";
  return options.target.empty() ? name : absl::StrCat(name, " as ", options.target);
}

std::string TuningFilePath(const ocl::Device& device, const ModelOptions& options) {
  const std::string& cache = device.options().cache_dir;
  if (!options.tuning_file.empty() || cache.empty()) return options.tuning_file;
  std::string name = SectionName(device.info(), {});
  std::ranges::replace_if(
      name, [](char c) { return !absl::ascii_isalnum(c); }, '-');
  return absl::StrCat(cache, "/tuning/", name, ".txt");
}

std::optional<TuningFile> LoadTuningFile(const ocl::Device& device, const ModelOptions& options) {
  const std::string path = TuningFilePath(device, options);
  if (options.tuning_file.empty() && !Exists(path)) return std::nullopt;
  try {
    return ParseTuningFile(ReadText(path));
  } catch (const Error& error) {
    device.Log(LogLevel::kWarning, absl::StrCat("ignoring the tuning file ", path,
                                                " and using the defaults: ", error.what()));
    return std::nullopt;
  }
}

TunedChoices LoadTunedChoices(const ocl::Device& device, const ModelOptions& options) {
  TuningFile file = LoadTuningFile(device, options).value_or(TuningFile());
  return std::move(file[SectionName(device.info(), options)]);
}

void SaveTunedChoices(const ocl::Device& device, const ModelOptions& options,
                      const TunedChoices& choices) {
  const std::string path = TuningFilePath(device, options);
  if (path.empty()) {
    Fail(ErrorKind::kInvalidInput, "tuning results need a cache folder or a tuning file");
  }
  const FolderLock lock(path);
  TuningFile file = ReadForUpdate(device, path, options.tuning_file.empty());
  TunedChoices& section = file[SectionName(device.info(), options)];
  for (const auto& [key, tuned] : choices) section[key] = tuned;
  WriteFileAtomically(path, FormatTuningFile(file));
}

const TunedChoice* FindTunedChoice(const TunedChoices& choices, const std::string& key) {
  // As far as a plan served around the size that it was tuned for, when format 1 was written.
  constexpr double kFarthestRatio = 16;
  if (const auto found = choices.find(key); found != choices.end()) return &found->second;
  const std::string outline = key.substr(0, key.find('/'));
  const std::string fixed = outline.substr(0, outline.find('~'));
  const TunedChoice* nearest = nullptr;
  double nearest_ratio = kFarthestRatio;
  for (auto entry = choices.lower_bound(fixed);
       entry != choices.end() && entry->first.starts_with(fixed); ++entry) {
    const std::optional<double> ratio = SizeRatio(outline, entry->first);
    if (!ratio || *ratio > nearest_ratio) continue;
    nearest = &entry->second;
    nearest_ratio = *ratio;
  }
  return nearest;
}

}  // namespace onnxcl::compiler
