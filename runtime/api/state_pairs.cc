#include "runtime/api/state_pairs.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "runtime/base/error.h"

namespace onnxcl {
namespace {

// Best first.
std::vector<std::string> OutputNamesFor(const std::string& input) {
  constexpr std::pair<const char*, const char*> kRenamings[] = {
      {"past_key_values", "present"}, {"past", "present"},   {"_in", "_out"},  {"in_", "out_"},
      {"_input", "_output"},          {"input_", "output_"}, {"prev", "next"}, {"old", "new"}};
  std::vector<std::string> names;
  for (const auto& [from, to] : kRenamings) {
    names.push_back(absl::StrReplaceAll(input, {{from, to}}));
  }
  for (const char* suffix : {"_out", "_new", "_next", "N", "n"}) names.push_back(input + suffix);
  for (const char* prefix : {"new_", "next_", "updated_", "r_"}) names.push_back(prefix + input);
  // h0 and hn, as PyTorch's recurrent layers have them.
  if (input.ends_with('0')) names.push_back(input.substr(0, input.size() - 1) + "n");
  std::erase(names, input);
  return names;
}

// The renamings also fit data, such as audio_in and audio_out, which must not be fed back.
bool SoundsLikeState(const std::string& name) {
  const std::string lower = absl::AsciiStrToLower(name);
  for (const char* word : {"past", "cache", "state", "memory", "hidden", "prev"}) {
    if (absl::StrContains(lower, word)) return true;
  }
  static const std::set<std::string> kCells = {"h", "c", "h0", "c0", "h_0", "c_0", "h_in", "c_in"};
  return kCells.contains(lower);
}

bool CanFeed(const ValueInfo& output, const ValueInfo& input) {
  if (output.dtype != input.dtype || input.dtype == DType::kString || output.is_sequence ||
      input.is_sequence) {
    return false;
  }
  return !output.shape || !input.shape ||
         std::ranges::equal(*output.shape, *input.shape, [](const auto& a, const auto& b) {
           return a.size < 0 || b.size < 0 || a.size == b.size;
         });
}

int IndexOf(const std::vector<ValueInfo>& values, const std::string& name, const char* role) {
  const auto found = std::ranges::find(values, name, &ValueInfo::name);
  if (found == values.end()) {
    Fail(ErrorKind::kInvalidInput, "the model has no ", role, " '", name, "'");
  }
  return static_cast<int>(found - values.begin());
}

}  // namespace

std::vector<StatePair> FindStatePairs(const ModelInfo& model) {
  std::map<std::string, int> unpaired;
  for (int i = 0; i < model.outputs.size(); ++i) unpaired[model.outputs[i].name] = i;
  std::vector<StatePair> pairs;
  for (int i = 0; i < model.inputs.size(); ++i) {
    const ValueInfo& input = model.inputs[i];
    // A transformer's data goes by this name.
    if (!SoundsLikeState(input.name) || absl::StrContains(input.name, "hidden_states")) continue;
    for (const std::string& name : OutputNamesFor(input.name)) {
      const auto found = unpaired.find(name);
      if (found == unpaired.end() || !CanFeed(model.outputs[found->second], input)) continue;
      pairs.push_back({i, found->second});
      unpaired.erase(found);
      break;
    }
  }
  return pairs;
}

StatePair NamedStatePair(const ModelInfo& model, const std::string& input,
                         const std::string& output) {
  const StatePair pair = {IndexOf(model.inputs, input, "input"),
                          IndexOf(model.outputs, output, "output")};
  if (!CanFeed(model.outputs[pair.output], model.inputs[pair.input])) {
    Fail(ErrorKind::kInvalidInput, "output '", output, "' cannot be fed to input '", input,
         "': state must be numeric tensors of one type and shape");
  }
  return pair;
}

std::vector<bool> OutputsOf(const ModelInfo& model, Span<StatePair> pairs) {
  std::vector<bool> is_state(model.outputs.size());
  for (const StatePair pair : pairs) is_state[pair.output] = true;
  return is_state;
}

int GrowingAxis(const ModelInfo& model, StatePair pair) {
  const ValueInfo& input = model.inputs[pair.input];
  const auto& after = model.outputs[pair.output].shape;
  if (!input.shape) return -1;
  const std::vector<DeclaredDim>& before = *input.shape;
  const int rank = static_cast<int>(before.size());
  for (int axis = 0; axis < rank; ++axis) {
    if (before[axis].size < 0 && absl::StrContains(before[axis].name, "past")) return axis;
  }
  const auto is_free = [&](int axis) {
    return before[axis].size < 0 && !absl::StrContains(before[axis].name, "batch");
  };
  // Exporters make up names for the sizes of outputs, so only those of attention's caches tell.
  const bool is_attention =
      std::ranges::any_of(std::array{"past", "key", "value", "kv"},
                          [&](const char* word) { return absl::StrContains(input.name, word); });
  for (int axis = 1; is_attention && after && axis < rank; ++axis) {
    if (is_free(axis) && before[axis].name != (*after)[axis].name) return axis;
  }
  return is_attention && rank >= 3 && is_free(rank - 2) ? rank - 2 : -1;
}

}  // namespace onnxcl
