#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "runtime/ir/graph.h"

namespace onnxcl::ir {

// Works out, while compiling, the contents of the small tensors that decide shapes and branches.
// An empty answer means that the value depends on data that the device must compute first.
class ShapeValues {
 public:
  // How the contents of a graph input are learned. Each must make the compiled graph conditional
  // on its answer.
  struct Inputs {
    // A new symbol for each element of an integer or bool input.
    std::function<std::vector<Dim>(Value input)> symbols;
    // The input on the host; other contents compile anew.
    std::function<Tensor(Value input)> pinned;
  };

  ShapeValues(Graph& graph, Inputs inputs) : graph_(graph), inputs_(std::move(inputs)) {}

  // The elements of an integer or bool tensor, symbolic where possible.
  std::optional<std::vector<Dim>> Dims(Value value);
  // The elements of any tensor, pinning whatever they depend on.
  std::optional<Tensor> Pinned(Value value);

 private:
  const std::optional<std::vector<Dim>>& Symbolic(Value root);
  // Needs those of the inputs. It stops at the first that is not known yet, and sets `missing`.
  std::optional<std::vector<Dim>> SymbolicStep(Value value, Value& missing);
  bool IsFoldable(Value root);
  bool CanFold(Value value);
  Tensor Fold(Value root);

  Graph& graph_;
  Inputs inputs_;
  std::unordered_map<Value, std::optional<std::vector<Dim>>> symbolic_;
  std::unordered_map<Value, bool> foldable_;
  std::unordered_map<Value, Tensor> folded_;
};

}  // namespace onnxcl::ir
