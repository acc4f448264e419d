#pragma once

#include <unordered_map>
#include <vector>

#include "runtime/interpreter/segment_cache.h"

namespace onnxcl::interpreter {

// One run of a model: runs segments, and itself executes the nodes that lie between them.
class Interpreter {
 public:
  Interpreter(const Environment& environment, SegmentCache& cache, ir::Backend& backend);

  // `to_host` says for each output whether it must be on the host. With `is_last`, the model ends
  // where this graph does.
  std::vector<Held> Run(const SourceGraph& graph, std::vector<Held> inputs,
                        const std::vector<bool>& to_host, bool is_last = false);

  // For the control-flow ops.
  // Runs a branch of the If being interpreted, which may use up the values that die with that node.
  std::vector<Held> RunBranch(const SourceGraph& branch);
  // As Input, but moves a value that nothing else reads. Call it before running a nested graph.
  Held TakeInput(const SourceNode& node, size_t index);
  Held Input(const SourceNode& node, size_t index) const;
  Tensor HostTensor(const Held& held) const;
  // Call once in each iteration: throws past the limit, or if the run was cancelled.
  void CountIteration();

 private:
  // `expiring` are the graph's captures that nothing reads after it.
  std::vector<Held> RunGraph(const SourceGraph& graph, const std::vector<bool>& to_host,
                             bool is_last, Span<Slot> expiring);
  Held Load(Slot slot) const;
  Tensor BackendInput(const Segment& segment, TensorPlace place);
  // For a value that no segment made. In a loop, an extent that changes counts as varying from then
  // on.
  void Store(Slot slot, Held held);
  SharedLabels LabelsAfter(const SourceNode& node) const;
  void MoveToHost(Datum& datum) const;
  void RunSegment(const BoundSegment& bound, const std::vector<bool>& to_host, bool is_last);
  std::vector<Tensor> RunOnBackend(const BoundSegment& bound, const std::vector<bool>& to_host,
                                   bool is_last);
  void Interpret(const SourceNode& node);
  std::vector<Held> Execute(const SourceNode& node);
  std::vector<Datum> RunOnHost(const SourceNode& node, const OpRow& row);

  const Environment& environment_;
  SegmentCache& cache_;
  ir::Backend& backend_;
  Frame frame_;
  // The extents that each stored slot has had in this run: -1 where they differed.
  std::unordered_map<Slot, Extents> extents_seen_;
  // The values that die with the node being interpreted.
  std::vector<Slot> dying_;
  uint32_t run_number_;
  int64_t iterations_ = 0;
};

// If, Loop, Scan and SequenceMap.
std::vector<Held> RunControlFlow(Interpreter& interpreter, const SourceNode& node);
// Runs the lowering of an op that OpRow::WithStrings marks, on host tensors.
std::vector<Datum> RunWithStrings(const Environment& environment, const SourceNode& node,
                                  Span<Datum> inputs);

}  // namespace onnxcl::interpreter
