#include "runtime/bindings/onnxruntime/grouping.h"

#include <algorithm>
#include <climits>
#include <map>
#include <string>
#include <unordered_map>

namespace onnxcl::provider {
namespace {

// Stands for the graph's inputs and outputs.
constexpr int kOutside = -1;

struct Edge {
  int from;
  int to;
  bool is_tensor;
};

bool IsTensor(Ort::ConstValueInfo value) {
  const Ort::ConstTypeInfo type = value.TypeInfo();
  return type != nullptr && type.GetONNXType() == ONNX_TYPE_TENSOR;
}

// Gives each node a stage, which rises where a value goes from one of our nodes to another's. Our
// nodes of one stage are a group.
class Grouper {
 public:
  Grouper(Ort::ConstGraph graph, std::vector<bool> supported)
      : nodes_(graph.GetNodes()), ours_(std::move(supported)), is_constant_(nodes_.size(), true) {
    std::unordered_map<std::string, int> producers;
    const auto connect = [&](Ort::ConstValueInfo value, int to) {
      const auto found = producers.find(value.GetName());
      const int from = found == producers.end() ? kOutside : found->second;
      edges_.push_back({from, to, IsTensor(value)});
      return from == kOutside ? value.IsConstantInitializer() : bool{is_constant_[from]};
    };
    for (int node = 0; node < nodes_.size(); ++node) {
      for (const Ort::ConstValueInfo& value : ReadsOf(nodes_[node])) {
        if (!connect(value, node)) is_constant_[node] = false;
      }
      for (const auto& value : Present(nodes_[node].GetOutputs()))
        producers[value.GetName()] = node;
    }
    for (const Ort::ConstValueInfo& value : graph.GetOutputs()) connect(value, kOutside);
  }

  std::vector<Nodes> Group() {
    do {
      GiveUpConstantsOfOthers();
      FindStages();
    } while (GiveUpBordersThatAreNotTensors());
    // A group whose results nothing reads would be a model without outputs.
    std::map<int, Nodes> groups;
    for (const Edge& edge : edges_) {
      if (IsOurs(edge.from) && !IsInside(edge)) groups.try_emplace(stages_[edge.from]);
    }
    for (int node = 0; node < nodes_.size(); ++node) {
      const auto group = groups.find(stages_[node]);
      if (ours_[node] && group != groups.end()) group->second.push_back(nodes_[node]);
    }
    std::vector<Nodes> result;
    result.reserve(groups.size());
    for (auto& [stage, nodes] : groups) result.push_back(std::move(nodes));
    return result;
  }

 private:
  bool IsOurs(int node) const { return node != kOutside && ours_[node]; }
  bool IsInside(const Edge& edge) const {
    return IsOurs(edge.from) && IsOurs(edge.to) && stages_[edge.from] == stages_[edge.to];
  }
  bool LeavesConstant(const Edge& edge) const {
    return IsOurs(edge.from) && is_constant_[edge.from] && edge.to != kOutside;
  }

  // Work on weights, such as dequantizing, stays with its reader, or each run would copy them.
  void GiveUpConstantsOfOthers() {
    for (auto edge = edges_.rbegin(); edge != edges_.rend(); ++edge) {
      if (LeavesConstant(*edge) && !ours_[edge->to]) ours_[edge->from] = false;
    }
  }

  // The edges are in the topological order of their readers.
  void FindStages() {
    stages_.assign(nodes_.size(), 0);
    for (const Edge& edge : edges_) {
      if (edge.from == kOutside || edge.to == kOutside) continue;
      const int rise = ours_[edge.from] && !ours_[edge.to] ? 1 : 0;
      stages_[edge.to] = std::max(stages_[edge.to], stages_[edge.from] + rise);
    }
    std::vector<int> first_read(nodes_.size(), INT_MAX);
    for (auto edge = edges_.rbegin(); edge != edges_.rend(); ++edge) {
      if (!LeavesConstant(*edge)) continue;
      first_read[edge->from] = std::min(first_read[edge->from], stages_[edge->to]);
      stages_[edge->from] = first_read[edge->from];
    }
  }

  // A plugin cannot give onnxruntime a sequence or an optional.
  bool GiveUpBordersThatAreNotTensors() {
    bool changed = false;
    for (const Edge& edge : edges_) {
      if (edge.is_tensor || IsInside(edge)) continue;
      for (const int node : {edge.from, edge.to}) {
        if (!IsOurs(node)) continue;
        ours_[node] = false;
        changed = true;
      }
    }
    return changed;
  }

  Nodes nodes_;
  std::vector<bool> ours_;
  // Whether a node depends on constants alone.
  std::vector<bool> is_constant_;
  std::vector<Edge> edges_;
  std::vector<int> stages_;
};

}  // namespace

std::vector<Nodes> GroupNodes(Ort::ConstGraph graph, std::vector<bool> supported) {
  return Grouper(graph, std::move(supported)).Group();
}

}  // namespace onnxcl::provider
