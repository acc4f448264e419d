#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "frontend/import/import.h"
#include "runtime/base/error.h"

namespace onnxcl::frontend {
namespace {

std::vector<Slot> ReadsOf(const SourceNode& node) {
  std::vector<Slot> reads = node.inputs;
  reads.insert(reads.end(), node.captures.begin(), node.captures.end());
  reads.insert(reads.end(), node.staged.begin(), node.staged.end());
  std::erase(reads, kNoSlot);
  return reads;
}

void SortAndDeduplicate(std::vector<Slot>& slots) {
  std::sort(slots.begin(), slots.end());
  slots.erase(std::unique(slots.begin(), slots.end()), slots.end());
}

// The nodes of one graph, by position, with the nodes that each one reads.
class Dependencies {
 public:
  explicit Dependencies(const SourceGraph& graph) : graph_(graph), operands_(graph.nodes.size()) {
    for (int i = 0; i < graph.nodes.size(); ++i) {
      for (const Slot slot : graph.nodes[i].outputs) producers_[slot] = i;
    }
    for (int i = 0; i < graph.nodes.size(); ++i) operands_[i] = Producers(ReadsOf(graph.nodes[i]));
  }

  std::vector<int> Producers(const std::vector<Slot>& slots) const {
    std::vector<int> nodes;
    for (const Slot slot : slots) {
      if (const auto found = producers_.find(slot); found != producers_.end()) {
        nodes.push_back(found->second);
      }
    }
    return nodes;
  }

  // The roots in turn, each after whatever it needs. Not recursive, as chains may be long.
  std::vector<int> Order(const std::vector<int>& roots) const {
    enum class State { kNew, kOpen, kDone };
    std::vector<State> states(operands_.size(), State::kNew);
    std::vector<int> order;
    std::vector<std::pair<int, bool>> stack;
    for (auto root = roots.rbegin(); root != roots.rend(); ++root) stack.emplace_back(*root, false);
    while (!stack.empty()) {
      const auto [node, expanded] = stack.back();
      stack.pop_back();
      if (expanded) {
        states[node] = State::kDone;
        order.push_back(node);
      } else if (states[node] != State::kDone) {
        ONNXCL_REQUIRE(states[node] == State::kNew, ir::Describe({graph_.nodes[node].origin}),
                       ": the graph has a cycle through this node");
        states[node] = State::kOpen;
        stack.emplace_back(node, true);
        for (const int operand : operands_[node]) stack.emplace_back(operand, false);
      }
    }
    return order;
  }

 private:
  const SourceGraph& graph_;
  std::unordered_map<Slot, int> producers_;
  std::vector<std::vector<int>> operands_;
};

class Scheduler {
 public:
  Scheduler(const SourceModel& model, std::vector<Slot> same_as)
      : values_(model.values), same_as_(std::move(same_as)) {}

  void Schedule(SourceGraph& graph) {
    for (Slot& slot : graph.outputs) {
      ONNXCL_REQUIRE(slot != kNoSlot, "a graph returns an input that is left out");
      slot = Original(slot);
    }
    for (SourceNode& node : graph.nodes) ResolveReads(node);
    Sort(graph);
    FindLifetimes(graph);
  }

 private:
  Slot Original(Slot slot) {
    if (slot == kNoSlot) return slot;
    Slot original = slot;
    for (size_t steps = 0; same_as_[original] != original; ++steps) {
      ONNXCL_REQUIRE(steps < same_as_.size(), "the graph has a cycle through '", values_[slot].name,
                     "'");
      original = same_as_[original];
    }
    while (slot != original) slot = std::exchange(same_as_[slot], original);
    return original;
  }

  void ResolveReads(SourceNode& node) {
    for (Slot& slot : node.inputs) slot = Original(slot);
    for (Attribute& attribute : node.attributes) {
      auto* nested = std::get_if<std::shared_ptr<SourceGraph>>(&attribute.value);
      if (nested == nullptr) continue;
      Schedule(**nested);
      const std::vector<Slot>& captures = (*nested)->captures;
      node.captures.insert(node.captures.end(), captures.begin(), captures.end());
    }
    SortAndDeduplicate(node.captures);
  }

  // Keeps the file's order, except that work on constants waits for its first reader: it then
  // lands in the same compiled graph, where it is known to be constant.
  void Sort(SourceGraph& graph) const {
    const Dependencies dependencies(graph);
    const std::vector<int> last_nodes = dependencies.Producers(graph.outputs);
    std::unordered_set<Slot> from_constants;
    std::vector<int> roots;
    for (const int index : dependencies.Order(last_nodes)) {
      const SourceNode& node = graph.nodes[index];
      const std::vector<Slot> reads = ReadsOf(node);
      const bool is_constant = std::all_of(reads.begin(), reads.end(), [&](Slot slot) {
        return values_[slot].constant || from_constants.contains(slot);
      });
      if (is_constant) {
        from_constants.insert(node.outputs.begin(), node.outputs.end());
      } else {
        roots.push_back(index);
      }
    }
    std::sort(roots.begin(), roots.end());
    roots.insert(roots.end(), last_nodes.begin(), last_nodes.end());
    std::vector<SourceNode> sorted;
    for (const int index : dependencies.Order(roots))
      sorted.push_back(std::move(graph.nodes[index]));
    graph.nodes = std::move(sorted);
  }

  void FindLifetimes(SourceGraph& graph) const {
    std::unordered_set<Slot> own(graph.inputs.begin(), graph.inputs.end());
    for (const SourceNode& node : graph.nodes) own.insert(node.outputs.begin(), node.outputs.end());
    std::unordered_set<Slot> read_later(graph.outputs.begin(), graph.outputs.end());
    for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
      for (Slot& slot : node->outputs) {
        if (!read_later.contains(slot)) slot = kNoSlot;
      }
      for (const Slot slot : ReadsOf(*node)) {
        if (read_later.insert(slot).second && own.contains(slot)) node->last_reads.push_back(slot);
      }
    }
    for (const Slot slot : read_later) {
      if (!own.contains(slot) && !values_[slot].constant) graph.captures.push_back(slot);
    }
    SortAndDeduplicate(graph.captures);
  }

  const std::vector<SourceValue>& values_;
  std::vector<Slot> same_as_;
};

}  // namespace

void Schedule(SourceModel& model, std::vector<Slot> same_as) {
  Scheduler(model, std::move(same_as)).Schedule(model.graph);
}

}  // namespace onnxcl::frontend
