#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "runtime/interpreter/segment.h"
#include "runtime/ir/builder.h"
#include "runtime/ir/shape_values.h"

namespace onnxcl::interpreter {

// A Datum inside the graph being built.
struct Lowered {
  Datum::Kind kind = Datum::Kind::kTensor;
  std::vector<ir::Value> tensors;
};

// Lowers source nodes, one after another, into a graph that reads what it lacks from the frame.
class Lowerer {
 public:
  Lowerer(const Environment& environment, ir::Graph& graph, Frame& frame,
          SignatureBuilder& signature);

  // False if the node cannot join this graph; `wanted()` may then say what it was missing.
  bool TryLower(const SourceNode& node);
  // A value that the host must read before lowering can go on, or null.
  ir::Value wanted() const { return wanted_; }

  const Lowered& Get(Slot slot);
  // Makes the next reader take the slot from the frame.
  void Forget(Slot slot) { values_.erase(slot); }
  // For each input of the graph.
  const std::vector<TensorPlace>& input_places() const { return input_places_; }
  std::vector<Dim> Dims(ir::Value value);

 private:
  class NodeContext;
  // Thrown to abandon a node.
  struct CannotLower {};

  void Lower(const SourceNode& node);
  void LowerIf(const SourceNode& node);
  bool IsLocalSequenceOp(const SourceNode& node) const;
  Lowered ReadFromFrame(Slot slot);
  ir::Value GetTensor(Slot slot);
  Tensor Pinned(ir::Value value);
  TensorPlace PlaceOf(ir::Value input) const;
  void Set(Slot slot, Lowered lowered);

  const std::vector<SourceValue>& source_values_;
  Frame& frame_;
  SignatureBuilder& signature_;
  ir::Builder builder_;
  ir::ShapeValues shape_values_;
  std::unordered_map<Slot, Lowered> values_;
  std::vector<TensorPlace> input_places_;
  ir::Value wanted_ = nullptr;
};

}  // namespace onnxcl::interpreter
