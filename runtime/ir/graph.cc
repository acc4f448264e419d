#include "runtime/ir/graph.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_join.h"
#include "runtime/base/error.h"

namespace onnxcl::ir {

const char* Name(const Op& op) {
  static constexpr std::array<const char*, std::variant_size_v<Op>> kNames = {
      "Input",         "Constant",        "Map",      "Reshape",    "Broadcast",
      "Reinterpret",   "Transpose",       "Slice",    "Concat",     "Scatter",
      "Reduce",        "Prefix",          "Sort",     "MatMul",     "Conv",
      "Pool",          "Softmax",         "Norm",     "Attention",  "Recurrent",
      "GroupedMatMul", "LinearAttention", "Quantize", "Dequantize", "Append"};
  return kNames[op.index()];
}

bool Node::empty() const {
  return std::any_of(shape.begin(), shape.end(), [](Dim extent) { return Same(extent, 0); });
}

bool Node::is_view() const {
  return Is<ReshapeOp>() || Is<BroadcastOp>() || Is<ReinterpretOp>() || Is<TransposeOp>() ||
         Is<SliceOp>();
}

DType ResultType(const Node& node) {
  if (node.epilogue.empty()) return ComputeType(node.dtype);
  for (const ExprNode* part : PostOrder(node.epilogue)) {
    if (part->op == ExprOp::kResult) return part->dtype;
  }
  Fail(ErrorKind::kInternal, "an epilogue does not use its result");
}

void MergeOrigins(Origins& into, const Origins& more) {
  for (const auto& origin : more) {
    if (std::find(into.begin(), into.end(), origin) == into.end()) into.push_back(origin);
  }
}

std::string Describe(const Origins& origins) {
  if (origins.empty()) return "the graph";
  return absl::StrJoin(origins, ", ", [](std::string* text, const auto& origin) {
    absl::StrAppend(text, "node '", origin->name, "' (", origin->op_type, ")");
  });
}

Graph::Graph(Evaluator evaluator, const Limits& limits)
    : symbols_(std::make_shared<SymbolTable>()), evaluator_(evaluator), limits_(limits) {}

Value Graph::Add(Node node) {
  node.id = node_count();
  node.uses = 0;
  return nodes_.emplace_back(std::make_unique<Node>(std::move(node))).get();
}

namespace {

// Post-order without recursion, since chains may be tens of thousands of nodes long.
template <typename OperandsOf>
std::vector<Value> DepthFirst(const std::vector<Value>& roots, int node_count,
                              const OperandsOf& operands_of) {
  std::vector<Value> order;
  std::vector<bool> seen(node_count);
  std::vector<std::pair<Value, bool>> stack;
  for (auto root = roots.rbegin(); root != roots.rend(); ++root) stack.emplace_back(*root, false);
  while (!stack.empty()) {
    const auto [node, expanded] = stack.back();
    stack.pop_back();
    if (expanded) {
      order.push_back(node);
    } else if (!seen[node->id]) {
      seen[node->id] = true;
      stack.emplace_back(node, true);
      for (Value operand : operands_of(node)) stack.emplace_back(operand, false);
    }
  }
  return order;
}

}  // namespace

std::vector<Value> Graph::Schedule() {
  for (const auto& node : nodes_) node->uses = 0;
  std::vector<int> depth(node_count());
  for (Value node : DepthFirst(outputs, node_count(), [](Value node) { return node->inputs; })) {
    for (Value input : node->inputs) {
      ++input->uses;
      depth[node->id] = std::max(depth[node->id], depth[input->id] + 1);
    }
  }
  for (Value output : outputs) ++output->uses;
  // The deepest operand goes first, so that shallow ones do not sit in memory waiting for it.
  return DepthFirst(outputs, node_count(), [&](Value node) {
    std::vector<Value> operands(node->inputs.rbegin(), node->inputs.rend());
    std::stable_sort(operands.begin(), operands.end(),
                     [&](Value a, Value b) { return depth[a->id] < depth[b->id]; });
    return operands;
  });
}

}  // namespace onnxcl::ir
