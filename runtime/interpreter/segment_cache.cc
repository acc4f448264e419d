#include "runtime/interpreter/segment_cache.h"

#include "runtime/base/error.h"

namespace onnxcl::interpreter {
namespace {

constexpr size_t kMostSegmentsPerNode = 32;

std::optional<BoundSegment> Bind(const std::shared_ptr<const Segment>& segment,
                                 const std::vector<bool>& to_host, Frame& frame,
                                 ir::Backend& backend, std::string* failure = nullptr) {
  for (const auto& [output, went_to_host] : segment->cache_outputs) {
    if (to_host[output] == went_to_host) continue;
    if (failure != nullptr) *failure = "other caches stay on the device";
    return std::nullopt;
  }
  auto symbols = segment->signature.Match(frame, backend, failure);
  if (!symbols) return std::nullopt;
  auto dims = segment->symbols->Evaluate(symbols->values, failure);
  if (!dims) return std::nullopt;
  return BoundSegment{segment, *std::move(dims), std::move(symbols->labels)};
}

}  // namespace

BoundSegment SegmentCache::Get(const Environment& environment, const SourceGraph& graph, int start,
                               const std::vector<bool>& to_host, Frame& frame,
                               ir::Backend& backend) {
  BoundSegment bound = FindOrCompile(environment, graph, start, to_host, frame, backend);
  if (backend.IsPreparing()) {
    const std::lock_guard lock(lists_mutex_);
    prepared_.insert(bound.segment);
  }
  return bound;
}

BoundSegment SegmentCache::FindOrCompile(const Environment& environment, const SourceGraph& graph,
                                         int start, const std::vector<bool>& to_host, Frame& frame,
                                         ir::Backend& backend) {
  const SourceNode& first = graph.nodes[start];
  if (auto bound = Find(first, to_host, frame, backend)) return *std::move(bound);
  const std::lock_guard lock(compile_mutex_);
  // Another thread may have compiled it meanwhile.
  if (auto bound = Find(first, to_host, frame, backend)) return *std::move(bound);

  const std::shared_ptr<const List> others = ListFor(first);
  if (std::string cause;
      !others->empty() && !Bind(others->front(), to_host, frame, backend, &cause)) {
    backend.NoteRecompilation(
        absl::StrCat("compiling again from ", ir::Describe({first.origin}), ": ", cause));
  }
  const std::shared_ptr<const Segment> segment =
      CompileSegment(environment, graph, start, to_host, frame, backend);
  std::optional<BoundSegment> bound = Bind(segment, to_host, frame, backend);
  ONNXCL_ASSERT(bound);
  PutFirst(first, segment);
  return *std::move(bound);
}

std::shared_ptr<const SegmentCache::List> SegmentCache::ListFor(const SourceNode& first) {
  const std::lock_guard lock(lists_mutex_);
  std::shared_ptr<const List>& list = lists_[&first];
  if (list == nullptr) list = std::make_shared<List>();
  return list;
}

std::optional<BoundSegment> SegmentCache::Find(const SourceNode& first,
                                               const std::vector<bool>& to_host, Frame& frame,
                                               ir::Backend& backend) {
  const std::shared_ptr<const List> list = ListFor(first);
  for (const auto& segment : *list) {
    std::optional<BoundSegment> bound = Bind(segment, to_host, frame, backend);
    if (!bound) continue;
    if (segment != list->front()) PutFirst(first, segment);
    return bound;
  }
  return std::nullopt;
}

void SegmentCache::PutFirst(const SourceNode& first,
                            const std::shared_ptr<const Segment>& segment) {
  const std::lock_guard lock(lists_mutex_);
  std::shared_ptr<const List>& list = lists_[&first];
  List reordered = {segment};
  size_t unprepared = 1;
  for (const auto& other : *list) {
    if (other == segment) continue;
    if (prepared_.contains(other) || unprepared++ < kMostSegmentsPerNode)
      reordered.push_back(other);
  }
  list = std::make_shared<List>(std::move(reordered));
}

}  // namespace onnxcl::interpreter
