#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "frontend/source_graph.h"

namespace onnxcl::interpreter {

using frontend::kNoSlot;
using frontend::OpRow;
using frontend::Slot;
using frontend::SourceGraph;
using frontend::SourceModel;
using frontend::SourceNode;
using frontend::SourceValue;
using ir::Value;

// Says how a number is expected to vary between runs: not at all, on its own, or together with
// the others of its label. Only a hint for compiling; guards keep results right.
using Label = int64_t;
constexpr Label kFixed = 0;
constexpr Label kUnrelated = -1;
// One that has not been used in this process.
Label NewLabel();

struct Labels {
  // Axes past the end are kFixed.
  std::vector<Label> axes;
  // Elements past the end are kUnrelated.
  std::vector<Label> elements;
};

enum class Role {
  kData,
  // Small, on the host, and made only of sizes, loop counters and constants.
  kShape,
  kConstant,
};

// A value that lives between compiled graphs.
struct Held {
  Datum datum;
  Role role = Role::kData;
  std::shared_ptr<const Labels> labels;
  // The backend made it in this run, so it is neither the caller's memory nor the model's.
  bool is_fresh = false;
};

// The live values of one run, by slot.
using Frame = std::unordered_map<Slot, Held>;

// A tensor's tensor, a sequence's items, or nothing.
inline absl::Span<Tensor> TensorsOf(Datum& datum) {
  if (datum.kind == Datum::Kind::kTensor) return {&datum.tensor, 1};
  return absl::MakeSpan(datum.items);
}

// Where the frame holds the value of LoweringContext::Nonce.
constexpr Slot kNonceSlot = -2;

}  // namespace onnxcl::interpreter
