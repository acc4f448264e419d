#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "runtime/base/options.h"
#include "tools/onnx_run/json.h"

// Results go to standard output, and everything else to standard error.
namespace onnxcl::cli {

void PrintLine(const std::string& line);
template <typename... Parts>
void Print(const Parts&... parts) {
  PrintLine(absl::StrCat(parts...));
}
void PrintJson(const Json& json);

using Table = std::vector<std::vector<std::string>>;
// Indented, in aligned columns.
void PrintTable(const Table& rows);

void PrintDiagnostic(const std::string& line);
// Progress that is never left out, so that the last line tells where a crash was.
void Announce(const std::string& line);

// Drops all but warnings from now on.
void SetQuiet(bool quiet);
// From any thread. On a terminal, each progress line replaces the one before.
void Log(LogLevel level, const std::string& message);
template <typename... Parts>
void Note(const Parts&... parts) {
  Log(LogLevel::kInfo, absl::StrCat(parts...));
}

// "1.50 MiB"
std::string FormatBytes(int64_t bytes);
// "0.123 ms", "45.6 ms" or "7.89 s".
std::string FormatMilliseconds(double milliseconds);
// With three significant digits.
std::string FormatNumber(double value);

}  // namespace onnxcl::cli
