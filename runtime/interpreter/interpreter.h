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
  Held Input(const SourceNode& node, size_t index) const;
  Tensor HostTensor(const Held& held) const;
  // Call once in each iteration: throws past the limit, or if the run was cancelled.
  void CountIteration();

 private:
  Held Load(Slot slot) const;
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

  const Environment& environment_;
  SegmentCache& cache_;
  ir::Backend& backend_;
  Frame frame_;
  // The extents that each stored slot has had in this run: -1 where they differed.
  std::unordered_map<Slot, Extents> extents_seen_;
  int64_t iterations_ = 0;
};

// If, Loop, Scan and SequenceMap.
std::vector<Held> RunControlFlow(Interpreter& interpreter, const SourceNode& node);
// Runs the lowering of an op that OpRow::WithStrings marks, on host tensors.
std::vector<Datum> RunWithStrings(const Environment& environment, const SourceNode& node,
                                  Span<Datum> inputs);

}  // namespace onnxcl::interpreter
