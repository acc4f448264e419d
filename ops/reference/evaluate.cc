#include "ops/reference/evaluate.h"

#include "ops/reference/primitives.h"
#include "runtime/base/error.h"
#include "runtime/ir/builder.h"

namespace onnxcl::reference {
namespace {

// Floats may change width even in a view.
Tensor WithType(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  Tensor result(dtype, tensor.extents());
  Store(LoadAll(tensor), ComputeType(tensor.dtype()), result);
  return result;
}

struct Dispatcher {
  Tensor operator()(const ir::InputOp&) const {
    Fail(ErrorKind::kInternal, "a graph input cannot be evaluated");
  }
  Tensor operator()(const ir::ConstantOp& op) const {
    return WithType(op.tensor, call.node.dtype).Reshaped(call.extents);
  }
  Tensor operator()(const ir::MapOp& op) const {
    return EvaluateFormulaAs(call.node.dtype, call, op.expr);
  }
  Tensor operator()(const ir::QuantizeOp&) const { return ApplyQuantizationFormula(); }
  Tensor operator()(const ir::DequantizeOp&) const { return ApplyQuantizationFormula(); }
  Tensor operator()(const ir::ReshapeOp&) const {
    return WithType(call.inputs[0], call.node.dtype).Reshaped(call.extents);
  }
  Tensor operator()(const ir::ReinterpretOp&) const {
    return call.inputs[0].Reinterpreted(call.node.dtype, call.extents);
  }
  Tensor operator()(const ir::BroadcastOp&) const { return Broadcast(call); }
  Tensor operator()(const ir::TransposeOp& op) const { return Transpose(call, op); }
  Tensor operator()(const ir::SliceOp& op) const { return Slice(call, op); }
  Tensor operator()(const ir::ConcatOp& op) const { return Concat(call, op); }
  Tensor operator()(const ir::AppendOp& op) const { return Append(call, op); }

  template <typename Op>
  Tensor operator()(const Op& op) const {
    return Finish(Compute(call, op));
  }

  Tensor ApplyQuantizationFormula() const {
    std::vector<ir::Value> inputs = call.node.inputs;
    const ir::Expr formula = ir::Attach(ir::QuantizationFormula(call.node), inputs);
    ONNXCL_ASSERT(inputs.size() == call.inputs.size());
    return EvaluateFormulaAs(call.node.dtype, call, formula);
  }

  Tensor Finish(const Numbers& results) const {
    const ir::Node& node = call.node;
    if (!node.epilogue.empty()) return EvaluateFormulaAs(node.dtype, call, node.epilogue, results);
    Tensor tensor(node.dtype, call.extents);
    Store(results, ir::ResultType(node), tensor);
    return tensor;
  }

  const Call& call;
};

}  // namespace

Extents Call::Resolve(Span<Dim> shape) const {
  Extents resolved;
  for (const Dim extent : shape) resolved.push_back(extent.In(dims));
  return resolved;
}

Tensor Evaluate(const ir::Node& node, Span<Tensor> inputs, Span<int64_t> dims) {
  ONNXCL_ASSERT(inputs.size() == node.inputs.size());
  const Call call = {node, inputs, dims};
  if (ElementCount(call.extents) == 0) return {node.dtype, call.extents};
  return std::visit(Dispatcher{call}, node.op);
}

std::vector<Tensor> EvaluateGraph(ir::Graph& graph, Span<Tensor> inputs, Span<int64_t> dims) {
  return EvaluateSchedule(graph, graph.Schedule(), inputs, dims);
}

std::vector<Tensor> EvaluateSchedule(const ir::Graph& graph, Span<ir::Value> schedule,
                                     Span<Tensor> inputs, Span<int64_t> dims) {
  std::vector<Tensor> values(graph.node_count());
  std::vector<int> reads(graph.node_count());
  for (ir::Value node : schedule) {
    if (const auto* input = node->As<ir::InputOp>()) {
      values[node->id] = inputs.at(input->index);
      continue;
    }
    std::vector<Tensor> operands;
    for (ir::Value operand : node->inputs) {
      operands.push_back(values[operand->id]);
      if (++reads[operand->id] == operand->uses) values[operand->id] = Tensor();
    }
    values[node->id] = Evaluate(*node, operands, dims);
  }
  std::vector<Tensor> outputs;
  for (ir::Value output : graph.outputs) {
    const auto* append = output->As<ir::AppendOp>();
    const Tensor& value = values[output->id];
    outputs.push_back(append != nullptr ? WithType(value, append->declared) : value);
  }
  return outputs;
}

}  // namespace onnxcl::reference
