#pragma once

#include <vector>

#include "runtime/ir/graph.h"

namespace onnxcl::ir {

// NumPy's rule; throws if the shapes do not broadcast.
Shape BroadcastShapes(Span<Dim> a, Span<Dim> b);
// Accepts -rank to rank - 1; throws otherwise.
int NormalizeAxis(int64_t axis, int rank);

// Makes nodes: checks their operands, works out their types, folds small constants and drops
// no-ops. An empty result is always a constant or a Map without inputs, and no other primitive
// reads an empty operand. Axes may be negative here. Mistakes in the model throw Error.
class Builder {
 public:
  explicit Builder(Graph& graph) : graph_(graph) {}

  Graph& graph() const { return graph_; }
  // Given to the nodes made from now on.
  void set_origins(Origins origins) { origins_ = std::move(origins); }

  Value Input(DType dtype, Shape shape);
  Value Constant(Tensor tensor);
  Value Scalar(DType dtype, double value);
  Value Full(DType dtype, Shape shape, double value);
  // A vector of the given numbers, such as the result of Shape.
  Value FromDims(Span<Dim> values, DType dtype = DType::kInt64);

  // Over the broadcast shape of everything that `expr` Reads.
  Value Map(DType dtype, const Expr& expr);
  Value Map(DType dtype, Shape shape, const Expr& expr);
  Value Cast(Value x, DType dtype);

  Value Reshape(Value x, Shape shape);
  Value Broadcast(Value x, Shape shape);
  Value Reinterpret(Value x, DType dtype);
  Value Transpose(Value x, std::vector<int> permutation);
  // Every element named must exist.
  Value Slice(Value x, std::vector<Dim> starts, std::vector<int64_t> steps, Shape shape);
  Value SliceAxis(Value x, int axis, Dim start, Dim count, int64_t step = 1);
  Value SwapAxes(Value x, int first, int second);
  // `axis` is the new axis's place in the result.
  Value Unsqueeze(Value x, int axis);
  Value Squeeze(Value x, int axis);
  // Adds leading axes of extent 1.
  Value ToRank(Value x, int rank);
  // Makes a vector or scalar broadcast along `axis` of a tensor of `rank`.
  Value AlongAxis(Value x, int axis, int rank);
  Value Tile(Value x, Span<Dim> repeats);
  Value Concat(Span<Value> parts, int axis);
  // Takes the operands as they are; runtime/ir/append.h has the checked ways in.
  Value Append(const AppendOp& op, std::vector<Value> operands, Value added, Shape shape);
  Value Scatter(Value data, Value positions, Value updates, Combine combine);

  Value Reduce(Value x, Combine combine, std::vector<int> axes,
               ReduceOp::Gives gives = ReduceOp::Gives::kValue);
  // Sum, then a division, both in the compute type. The axes stay.
  Value Mean(Value x, std::vector<int> axes);
  Value Prefix(Value x, PrefixOp op);
  Value Sort(Value x, int axis, bool descending, Dim count);
  Value Softmax(Value x, std::vector<int> axes, bool log = false);
  Value Norm(Value x, std::vector<int> axes, float epsilon, bool center = true);

  // Operands have rank 2 or more; the ranks are evened out here. Null zero points are 0.
  Value MatMul(Value a, Value b);
  Value IntegerMatMul(Value a, Value b, Value a_zero, Value b_zero);
  Value BlockQuantizedMatMul(Value a, Value b, Value scale, Value zero, int64_t block);
  // An empty window size is taken from the weights; other empty lists mean 1, or no padding.
  Value Conv(Value x, Value w, ConvOp op);
  Value IntegerConv(Value x, Value w, Value x_zero, Value w_zero, ConvOp op);
  // With `ceil_mode`, a last partial window counts if it starts before the input ends.
  Value Pool(Value x, PoolOp op, bool ceil_mode = false);
  // No operand is empty. `range` and `sink` may be null; `score` is a formula of Result.
  Value Attention(Value q, Value k, Value v, const Expr& score, Value range, Value sink,
                  bool nan_is_zero = false);
  Value Recurrent(RecurrentOp op, Value gates, Value weights, Value initial_h, Value initial_c,
                  Value extra, Value lengths);

  // `parameters` is empty, or the scale and the zero point, which are broadcast.
  Value GroupedMatMul(GroupedMatMulOp op, Value a, Value w, Value groups,
                      Span<Value> parameters = {});
  // Takes the primitive's six inputs, with at least one token, and keeps the last `kept` states.
  Value LinearAttention(LinearAttentionOp op, std::vector<Value> inputs, Dim kept);

  // Scale and zero point are as in ONNX: scalars, vectors along the axis, or blocked.
  Value Quantize(Value x, Value scale, Value zero, Quantization how);
  Value Dequantize(Value x, Value scale, Value zero, Quantization how, DType dtype);

 private:
  Value Make(Op op, std::vector<Value> inputs, DType dtype, Shape shape);
  Shape Checked(Shape shape, DType dtype) const;
  Value MakeMatMul(MatMulOp op, std::vector<Value> inputs, DType dtype);
  Value MakeConv(ConvOp op, std::vector<Value> inputs, DType dtype);
  Value AlignQuantizationParameter(Value parameter, Value x, const Quantization& how);

  Graph& graph_;
  Origins origins_;
};

// What combining no elements gives.
Expr IdentityOf(Combine combine, DType dtype);
// The element formula of a Quantize or Dequantize node, detached.
Expr QuantizationFormula(const Node& node);

}  // namespace onnxcl::ir
