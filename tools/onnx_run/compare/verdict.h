#pragma once

#include <string>
#include <vector>

#include "tools/onnx_run/compare/result.h"

// A comparison in words.
namespace onnxcl::cli {

struct Verdict {
  // A few words, without a full stop.
  std::string headline;
  std::string reason;
  // Empty if there is nothing to do.
  std::string next_step;
};

Verdict VerdictOf(const Comparison& comparison);
// The evidence and the side notes, as sentences.
std::vector<std::string> Findings(const Comparison& comparison);
// "our_fault", "overflow", ...
const char* Name(Cause cause);

}  // namespace onnxcl::cli
