#include "tools/onnx_run/console.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <mutex>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tools/tensor_files/text.h"

namespace onnxcl::cli {
namespace {

using Clock = std::chrono::steady_clock;

struct Console {
  std::mutex mutex;
  bool quiet = false;
  bool progress_showing = false;
  Clock::time_point last_progress;
};

Console& TheConsole() {
  static Console console;
  return console;
}

void WriteLine(std::FILE* stream, const std::string& text) {
  Console& console = TheConsole();
  const std::lock_guard lock(console.mutex);
  if (console.progress_showing) std::fputs("\r\x1b[K", stderr);
  console.progress_showing = false;
  std::fprintf(stream, "%s\n", text.c_str());
  std::fflush(stream);
}

void ShowProgress(const std::string& message) {
  constexpr auto kLogFileInterval = std::chrono::seconds(2);
  Console& console = TheConsole();
  const std::lock_guard lock(console.mutex);
  if (isatty(STDERR_FILENO) != 0) {
    std::fprintf(stderr, "\r\x1b[K%s", message.c_str());
    console.progress_showing = true;
  } else if (Clock::now() - console.last_progress >= kLogFileInterval) {
    std::fprintf(stderr, "%s\n", message.c_str());
    console.last_progress = Clock::now();
  }
}

// A message may have several lines, as a compiler's log does. So may a name from a file inside it,
// so the later lines are marked, and none can pass for a line of the program's own.
std::string AsOneMessage(const std::string& text) {
  const auto append = [](std::string* all, absl::string_view line) {
    *all += files::Printable({line.data(), line.size()});
  };
  return absl::StrJoin(absl::StrSplit(text, '\n'), "\n  | ", append);
}

size_t Width(const std::string& cell) { return files::FromUtf8(cell).size(); }

}  // namespace

void PrintLine(const std::string& line) { WriteLine(stdout, AsOneMessage(line)); }

void PrintJson(const Json& json) { WriteLine(stdout, FormatJson(json)); }

void PrintTable(const Table& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i]));
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      absl::StrAppend(&line, "  ", row[i], std::string(widths[i] - Width(row[i]), ' '));
    }
    Print(absl::StripTrailingAsciiWhitespace(files::Printable(line)));
  }
}

void PrintDiagnostic(const std::string& line) { WriteLine(stderr, AsOneMessage(line)); }

void Announce(const std::string& line) {
  isatty(STDERR_FILENO) != 0 ? ShowProgress(line) : PrintDiagnostic(line);
}

void SetQuiet(bool quiet) { TheConsole().quiet = quiet; }

void Log(LogLevel level, const std::string& message) {
  if (level == LogLevel::kWarning) return PrintDiagnostic("warning: " + message);
  if (TheConsole().quiet) return;
  if (level == LogLevel::kInfo) return PrintDiagnostic("note: " + message);
  ShowProgress(files::Printable(message));
}

std::string FormatBytes(int64_t bytes) {
  if (bytes < 1024) return absl::StrCat(bytes, " bytes");
  double amount = static_cast<double>(bytes) / 1024;
  for (const char* unit : {"KiB", "MiB"}) {
    if (amount < 1024) return absl::StrFormat("%.2f %s", amount, unit);
    amount /= 1024;
  }
  return absl::StrFormat("%.2f GiB", amount);
}

std::string FormatMilliseconds(double milliseconds) {
  if (milliseconds >= 1000) return absl::StrFormat("%.2f s", milliseconds / 1000);
  return absl::StrFormat("%.*f ms", milliseconds < 10 ? 3 : 1, milliseconds);
}

std::string FormatNumber(double value) { return absl::StrFormat("%.3g", value); }

}  // namespace onnxcl::cli
