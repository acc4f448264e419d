#pragma once

#include <string>
#include <vector>

#include "frontend/model_info.h"

namespace onnxcl {

// An output that is the next run's input. Both are positions in ModelInfo.
struct StatePair {
  int input;
  int output;
};

// Those that go by the usual names, which docs/state.md lists, in the order of the inputs.
std::vector<StatePair> FindStatePairs(const ModelInfo& model);
// Throws kInvalidInput unless both exist, and the output can be fed to the input.
StatePair NamedStatePair(const ModelInfo& model, const std::string& input,
                         const std::string& output);
// For RunOptions::keep_on_device.
std::vector<bool> OutputsOf(const ModelInfo& model, Span<StatePair> pairs);

// The axis along which the pair's tensor gets longer, going by its declarations; -1 if none.
int GrowingAxis(const ModelInfo& model, StatePair pair);

}  // namespace onnxcl
