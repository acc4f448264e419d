#include "runtime/compiler/stages.h"

#include <algorithm>
#include <map>
#include <unordered_map>

namespace onnxcl::compiler {
namespace {

using ir::Value;

bool HasDoubles(const ir::Expr& expr) {
  return std::ranges::any_of(
      ir::PostOrder(expr), [](const ir::ExprNode* node) { return node->dtype == DType::kFloat64; });
}

bool NeedsDoubles(Value node) {
  const auto is_double = [](Value value) { return value->dtype == DType::kFloat64; };
  const auto* map = node->As<ir::MapOp>();
  return is_double(node) || std::ranges::any_of(node->inputs, is_double) ||
         (map != nullptr && HasDoubles(map->expr)) || HasDoubles(node->prologue) ||
         HasDoubles(node->epilogue);
}

// Those that every stage which reads them has for itself, so that weights stay constants.
std::vector<bool> FindSharedConstants(const ir::Graph& graph, Span<Value> schedule) {
  std::vector<bool> is_shared(graph.node_count());
  for (Value node : schedule) {
    const auto is_input_shared = [&](Value input) -> bool { return is_shared[input->id]; };
    is_shared[node->id] =
        node->Is<ir::ConstantOp>() || (node->is_constant && !NeedsDoubles(node) &&
                                       std::ranges::all_of(node->inputs, is_input_shared));
  }
  return is_shared;
}

// Copies nodes into one stage's graph.
class StageWriter {
 public:
  explicit StageWriter(const ir::Graph& whole) : graph_(whole.NewPart()) {}

  Value Copy(Value node) {
    ir::Node copy = *node;
    for (Value& input : copy.inputs) input = copies_.at(input);
    copy.is_constant =
        node->is_constant && std::ranges::all_of(copy.inputs, &ir::Node::is_constant);
    return copies_[node] = graph_->Add(std::move(copy));
  }

  void Receive(Value node, int place) {
    const ir::InputOp op = {static_cast<int>(graph_->inputs.size())};
    copies_[node] = graph_->Add({.op = op, .dtype = node->dtype, .shape = node->shape});
    graph_->inputs.push_back(copies_[node]);
    wiring_.inputs.push_back(place);
  }

  void Send(Value node, int place) {
    graph_->outputs.push_back(copies_.at(node));
    wiring_.outputs.push_back(place);
  }

  bool Has(Value node) const { return copies_.contains(node); }

  void AddTo(Stages& stages) && {
    stages.graphs.push_back(std::move(graph_));
    stages.wirings.push_back(std::move(wiring_));
  }

 private:
  std::unique_ptr<ir::Graph> graph_;
  Wiring wiring_;
  std::unordered_map<Value, Value> copies_;
};

// Without recursion, as a model decides the depth.
void CopyConstant(Value constant, StageWriter& writer) {
  for (std::vector<Value> pending = {constant}; !pending.empty();) {
    Value node = pending.back();
    const auto missing =
        std::ranges::find_if(node->inputs, [&](Value x) { return !writer.Has(x); });
    if (missing != node->inputs.end()) {
      pending.push_back(*missing);
      continue;
    }
    if (!writer.Has(node)) writer.Copy(node);
    pending.pop_back();
  }
}

}  // namespace

bool RunsOnDevice(ir::Graph& graph, const ocl::DeviceInfo& device) {
  return device.doubles || std::ranges::none_of(graph.Schedule(), NeedsDoubles);
}

// Each node goes to the first stage of its kind that comes no earlier than its operands' stages.
// The even ones are those with float64.
Stages::Stages(ir::Graph& graph) {
  const std::vector<Value> schedule = graph.Schedule();
  const std::vector<bool> is_shared = FindSharedConstants(graph, schedule);
  std::vector<int> stage_of(graph.node_count());
  std::map<int, StageWriter> writers;
  std::unordered_map<Value, int> places;
  for (Value input : graph.inputs) places[input] = input->As<ir::InputOp>()->index;
  const auto writer_of = [&](Value node) -> StageWriter& {
    return writers.try_emplace(stage_of[node->id], graph).first->second;
  };
  const auto place_of = [&](Value node) {
    const auto [place, is_new] = places.try_emplace(node, places.size());
    if (is_new) writer_of(node).Send(node, place->second);
    return place->second;
  };
  for (Value node : schedule) {
    const bool is_output = std::ranges::count(graph.outputs, node) > 0;
    if (node->Is<ir::InputOp>() || (is_shared[node->id] && !is_output)) continue;
    int& stage = stage_of[node->id];
    for (Value input : node->inputs) stage = std::max(stage, stage_of[input->id]);
    if ((stage % 2 == 0) != NeedsDoubles(node)) ++stage;
    StageWriter& writer = writer_of(node);
    for (Value input : node->inputs) {
      if (writer.Has(input)) continue;
      is_shared[input->id] ? CopyConstant(input, writer) : writer.Receive(input, place_of(input));
    }
    if (!writer.Has(node)) writer.Copy(node);
  }
  for (Value output : graph.outputs) outputs.push_back(place_of(output));
  for (auto& [stage, writer] : writers) std::move(writer).AddTo(*this);
}

}  // namespace onnxcl::compiler
