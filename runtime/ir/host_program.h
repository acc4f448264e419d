#pragma once

#include <deque>
#include <functional>
#include <unordered_map>
#include <vector>

#include "runtime/ir/graph.h"

namespace onnxcl::ir {

// Copies of a graph's nodes, to be computed on the host after the backend has taken the graph.
class HostProgram {
 public:
  // Adds `value` and what it needs. Gives its position among the results of Run.
  int Add(Value value);
  // `input` gives the tensor for an InputOp's index.
  std::vector<Tensor> Run(Evaluator evaluator, const std::function<Tensor(int)>& input,
                          Span<int64_t> dims) const;

 private:
  std::deque<Node> nodes_;
  // By the original's id.
  std::unordered_map<int, Value> copies_;
};

}  // namespace onnxcl::ir
