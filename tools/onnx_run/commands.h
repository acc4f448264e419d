#pragma once

#include "runtime/base/span.h"
#include "tools/onnx_run/arguments.h"

namespace onnxcl::cli {

enum ExitStatus { kSuccess = 0, kCheckFailed = 1, kBadUsage = 2, kDeviceFailure = 3 };

// Sets of related options; command_line.cc lists their members.
enum OptionGroup : unsigned {
  kModelPath = 1U << 0,
  kDeviceOptions = 1U << 1,
  kModelOptions = 1U << 2,
  kInputOptions = 1U << 3,
  kOutputOptions = 1U << 4,
  kSummaryOptions = 1U << 5,
  kInspectOptions = 1U << 6,
  kTestOptions = 1U << 7,
  kBenchOptions = 1U << 8,
  kTuneOptions = 1U << 9,
  kCompareOptions = 1U << 10,
  kSelfTestOptions = 1U << 11,
  kPrepareOptions = 1U << 12,
  kRunsAModel = kModelPath | kDeviceOptions | kModelOptions | kInputOptions,
};

struct Command {
  const char* name;
  const char* description;
  unsigned option_groups;
  ExitStatus (*run)(const Arguments&);
};

// The first is the one that runs when no command is named.
Span<Command> Commands();

ExitStatus RunCommand(const Arguments& arguments);
ExitStatus DevicesCommand(const Arguments& arguments);
ExitStatus InspectCommand(const Arguments& arguments);
ExitStatus TestCommand(const Arguments& arguments);
ExitStatus BenchCommand(const Arguments& arguments);
ExitStatus CompareCommand(const Arguments& arguments);
ExitStatus SelfTestCommand(const Arguments& arguments);
ExitStatus PrepareCommand(const Arguments& arguments);
ExitStatus TuneCommand(const Arguments& arguments);

}  // namespace onnxcl::cli
