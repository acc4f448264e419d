#include "runtime/ir/host_program.h"

namespace onnxcl::ir {

int HostProgram::Add(Value value) {
  std::vector<Value> stack = {value};
  while (!stack.empty()) {
    const Value original = stack.back();
    for (const Value input : original->inputs) {
      if (!copies_.contains(input->id)) stack.push_back(input);
    }
    if (stack.back() != original) continue;
    stack.pop_back();
    if (copies_.contains(original->id)) continue;
    Node& copy = nodes_.emplace_back(*original);
    copy.id = static_cast<int>(nodes_.size()) - 1;
    for (Value& input : copy.inputs) input = copies_[input->id];
    copies_[original->id] = &copy;
  }
  return copies_[value->id]->id;
}

std::vector<Tensor> HostProgram::Run(Evaluator evaluator, const std::function<Tensor(int)>& input,
                                     Span<int64_t> dims) const {
  std::vector<Tensor> results;
  results.reserve(nodes_.size());
  std::vector<Tensor> operands;
  for (const Node& node : nodes_) {
    if (const auto* constant = node.As<ConstantOp>()) {
      results.push_back(constant->tensor);
    } else if (const auto* given = node.As<InputOp>()) {
      results.push_back(input(given->index));
    } else {
      operands.clear();
      for (const Value operand : node.inputs) operands.push_back(results[operand->id]);
      results.push_back(evaluator(node, operands, dims));
    }
  }
  return results;
}

}  // namespace onnxcl::ir
