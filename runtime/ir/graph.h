#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "runtime/base/dim.h"
#include "runtime/base/options.h"
#include "runtime/ir/primitives.h"

namespace onnxcl::ir {

// The ONNX node that something was lowered from.
struct Origin {
  std::string name;
  std::string op_type;
};
using Origins = std::vector<std::shared_ptr<const Origin>>;

// The most terms that are added up in half. Each rounds the sum, and all must fit its range.
inline constexpr int kLongestHalfSum = 32;

// The narrowest arithmetic that a node on floats may use. A device that lacks it uses float32.
struct Numerics {
  enum class Arithmetic { kFloat32, kTf32, kHalf };

  // Of a MatMul's, Conv's or Attention's products, or of a Map's whole formula. With kHalf, every
  // factor, or all that the Map reads and writes, is stored as float16. Epilogues stay in float32.
  Arithmetic arithmetic = Arithmetic::kFloat32;
  // Of whole sums. Half products reach a float32 one in stretches of up to kLongestHalfSum.
  DType accumulator = DType::kFloat32;

  bool is_tf32() const { return arithmetic == Arithmetic::kTf32; }
  bool is_half() const { return arithmetic == Arithmetic::kHalf; }
};

// One primitive and the one tensor that it gives. A symbolic extent is always at least 2, so
// emptiness and broadcasting are known when compiling.
struct Node {
  Op op;
  // The primitive's own operands, then whatever the prologue and epilogue read.
  std::vector<Value> inputs;
  // How elements are stored. After the precision pass, floats of any width may meet in one node.
  DType dtype;
  Shape shape;

  // Fusion hooks. In Reduce, Softmax and Norm a prologue stands in for the operand, over `domain`.
  // An epilogue turns Result into the stored element; Reduce, MatMul, Conv, Pool, Softmax, Norm and
  // Attention take one.
  Expr prologue;
  Shape domain;
  Expr epilogue;

  // Set by the precision pass.
  Numerics numerics;
  // A later comparison or division would amplify noise where direct sums give exactly 0.
  bool keeps_exact_zeros = false;
  // Depends on no input and no symbol. Small ones are folded at once; the device computes the
  // others when the model is first run.
  bool is_constant = false;
  // The ONNX tensor that this equals, if any.
  std::string name;
  Origins origins;
  // Readers, graph outputs included. Valid after Graph::Schedule and during Rewrite.
  int uses = 0;
  // Dense and stable within the graph.
  int id = 0;

  int rank() const { return static_cast<int>(shape.size()); }
  Dim size() const { return Product(shape); }
  bool empty() const;
  bool is_view() const;
  template <typename T>
  const T* As() const {
    return std::get_if<T>(&op);
  }
  template <typename T>
  bool Is() const {
    return std::holds_alternative<T>(op);
  }
};

// The compute type of what the primitive gives before any epilogue.
DType ResultType(const Node& node);
// Appends those not there yet.
void MergeOrigins(Origins& into, const Origins& more);
// "node 'conv1' (Conv)", for messages.
std::string Describe(const Origins& origins);

// Computes one node from host tensors. `dims` holds the values for Dim::In.
using Evaluator = Tensor (*)(const Node& node, Span<Tensor> inputs, Span<int64_t> dims);

// A straight-line stretch of a model, specialised by the guards in its symbol table. Control flow
// that inputs' shapes do not decide, and sizes that depend on data, lie between graphs.
class Graph {
 public:
  // `evaluator` folds constants.
  explicit Graph(Evaluator evaluator, const Limits& limits = {});

  // An empty graph with the same symbols, for a part of this one.
  std::unique_ptr<Graph> NewPart() const {
    auto part = std::make_unique<Graph>(evaluator_, limits_);
    part->symbols_ = symbols_;
    return part;
  }

  const std::shared_ptr<SymbolTable>& symbols() const { return symbols_; }
  Evaluator evaluator() const { return evaluator_; }
  const Limits& limits() const { return limits_; }

  // Takes the node as it is; the Builder is the checked way in.
  Value Add(Node node);
  int node_count() const { return static_cast<int>(nodes_.size()); }
  // The nodes that the outputs need, operands first, with their uses counted anew.
  std::vector<Value> Schedule();

  std::vector<Value> inputs;
  std::vector<Value> outputs;

 private:
  std::shared_ptr<SymbolTable> symbols_;
  Evaluator evaluator_;
  Limits limits_;
  std::vector<std::unique_ptr<Node>> nodes_;
};

// One line for each scheduled node.
std::string ToString(Graph& graph);

}  // namespace onnxcl::ir
