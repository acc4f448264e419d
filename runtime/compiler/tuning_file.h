#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/cl/device.h"
#include "runtime/planner/selection.h"

// The format is in docs/tuning.md.
namespace onnxcl::compiler {

struct TunedChoice {
  planner::Choice choice;
  // The rest of the line, which readers ignore.
  std::string remark;
};

// By Decision::key.
using TunedChoices = std::map<std::string, TunedChoice>;
// By SectionName.
using TuningFile = std::map<std::string, TunedChoices>;

// Throws kUnsupported for a later version, and kInvalidInput for damage.
TuningFile ParseTuningFile(std::string_view text);
std::string FormatTuningFile(const TuningFile& file);

std::string SectionName(const ocl::DeviceInfo& device, const ModelOptions& options);
// Empty if the options name no file and the device has no cache folder.
std::string TuningFilePath(const ocl::Device& device, const ModelOptions& options);

// Nothing if there is none. One that cannot be used gives a warning too.
std::optional<TuningFile> LoadTuningFile(const ocl::Device& device, const ModelOptions& options);
// The device's section of that.
TunedChoices LoadTunedChoices(const ocl::Device& device, const ModelOptions& options);
// Adds to whatever the file holds by now, or creates it. A damaged file is kept as PATH.damaged;
// one of a later version or another kind is refused.
void SaveTunedChoices(const ocl::Device& device, const ModelOptions& options,
                      const TunedChoices& choices);

// The result for a Decision::key, or else the nearest that fits it among those with keys of format
// 1. Null if there is none.
const TunedChoice* FindTunedChoice(const TunedChoices& choices, const std::string& key);

}  // namespace onnxcl::compiler
