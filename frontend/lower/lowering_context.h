#pragma once

#include <optional>
#include <string>
#include <vector>

#include "frontend/source_graph.h"
#include "runtime/base/error.h"
#include "runtime/ir/builder.h"

namespace onnxcl::frontend {

using ir::Builder;
using ir::Expr;
using ir::Value;

// What a lowering sees of one ONNX node. It may be abandoned at any call and run again later, so
// a lowering keeps no state of its own. Errors gain the node's name and op on their way out.
class LoweringContext {
 public:
  LoweringContext(const SourceNode& node, Builder& builder) : node(node), builder(builder) {}
  virtual ~LoweringContext() = default;

  // Attributes are read from here.
  const SourceNode& node;
  Builder& builder;

  int opset() const { return node.opset; }
  const std::string& op_type() const { return node.origin->op_type; }

  int input_count() const { return static_cast<int>(node.inputs.size()); }
  bool has_input(int index) const { return node.HasInput(index); }
  // Throws if it is left out.
  Value input(int index) { return TensorIn(InputSlot(index)); }
  // Null if it is left out.
  Value optional_input(int index) { return has_input(index) ? input(index) : nullptr; }
  std::vector<Value> inputs();
  std::vector<Value> sequence_input(int index) { return SequenceIn(InputSlot(index)); }

  // The contents of inputs that decide shapes or the form of the computation. If the device must
  // compute them first, the graph ends before this node and the next one starts with it.
  // Dims stay symbolic where they can; other pinned contents compile anew.
  std::vector<Dim> Dims(int index) { return DimsIn(InputSlot(index)); }
  Dim ScalarDim(int index);
  Tensor Pinned(int index) { return PinnedIn(InputSlot(index)); }
  std::vector<int64_t> PinnedInts(int index) { return Pinned(index).ToInts(); }
  // For lists such as `axes` that became inputs in later opsets. Empty if there is neither.
  std::optional<std::vector<int64_t>> IntsFromInputOrAttribute(int index, std::string_view name);

  // In the second stage of an op, the outputs of the first.
  Value staged(int index) { return TensorIn(node.staged.at(index)); }
  Dim StagedCount(int index) { return DimsIn(node.staged.at(index)).at(0); }

  // Lowers a nested graph of one input and one output in place.
  virtual Value Call(const SourceGraph& graph, Value input) = 0;

  // An int64 scalar for random ops: its high word differs for each run, and its low word counts
  // the run's loop iterations.
  virtual Value Nonce() = 0;

  int output_count() const { return static_cast<int>(node.outputs.size()); }
  // Whether anything reads it. Outputs that nothing reads need not be set.
  bool has_output(int index) const {
    return index < output_count() && node.outputs[index] != kNoSlot;
  }
  void Output(Value value) { Output(0, value); }
  virtual void Output(int index, Value value) = 0;
  virtual void OutputSequence(int index, std::vector<Value> items) = 0;

 private:
  Slot InputSlot(int index) const;
  virtual Value TensorIn(Slot slot) = 0;
  virtual std::vector<Value> SequenceIn(Slot slot) = 0;
  virtual std::vector<Dim> DimsIn(Slot slot) = 0;
  virtual Tensor PinnedIn(Slot slot) = 0;
};

}  // namespace onnxcl::frontend
