#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "frontend/source_graph.h"
#include "runtime/interpreter/labels.h"

namespace onnxcl::interpreter {

using frontend::kNoSlot;
using frontend::OpRow;
using frontend::Slot;
using frontend::SourceGraph;
using frontend::SourceModel;
using frontend::SourceNode;
using frontend::SourceValue;
using ir::Value;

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
  SharedLabels labels;
  // The backend made it in this run, so it is neither the caller's memory nor the model's.
  bool is_fresh = false;
  // Of a host tensor that a loop has read: its copy on the device.
  std::optional<Tensor> uploaded;
};

// The live values of one run, by slot.
using Frame = std::unordered_map<Slot, Held>;

// Where the frame holds the value of LoweringContext::Nonce.
constexpr Slot kNonceSlot = -2;

}  // namespace onnxcl::interpreter
