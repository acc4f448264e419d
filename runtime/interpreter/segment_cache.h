#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "runtime/interpreter/segment.h"

namespace onnxcl::interpreter {

struct BoundSegment {
  std::shared_ptr<const Segment> segment;
  // From SymbolTable::Evaluate.
  std::vector<int64_t> dims;
  std::vector<Label> symbol_labels;
};

// The segments compiled so far: those that were prepared, and a bounded number of others for each
// first node. Thread-safe.
class SegmentCache {
 public:
  // A segment from node `start` that fits the frame, compiled if there is none.
  BoundSegment Get(const Environment& environment, const SourceGraph& graph, int start,
                   const std::vector<bool>& to_host, Frame& frame, ir::Backend& backend);

 private:
  // The most recently used first. A list is replaced, never changed, so it is read without a lock.
  using List = std::vector<std::shared_ptr<const Segment>>;

  BoundSegment FindOrCompile(const Environment& environment, const SourceGraph& graph, int start,
                             const std::vector<bool>& to_host, Frame& frame, ir::Backend& backend);
  std::shared_ptr<const List> ListFor(const SourceNode& first);
  std::optional<BoundSegment> Find(const SourceNode& first, const std::vector<bool>& to_host,
                                   Frame& frame, ir::Backend& backend);
  void PutFirst(const SourceNode& first, const std::shared_ptr<const Segment>& segment);

  std::mutex compile_mutex_;
  std::mutex lists_mutex_;
  std::unordered_map<const SourceNode*, std::shared_ptr<const List>> lists_;
  std::unordered_set<std::shared_ptr<const Segment>> prepared_;
};

}  // namespace onnxcl::interpreter
