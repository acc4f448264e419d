#pragma once

#include <cstdint>
#include <vector>

#include "ops/reference/number.h"
#include "runtime/ir/graph.h"

// What the files of the reference share.
namespace onnxcl::reference {

// One evaluation of one node.
struct Call {
  Extents Resolve(Span<Dim> shape) const;

  const ir::Node& node;
  Span<Tensor> inputs;
  Span<int64_t> dims;
  // Of the result.
  Extents extents = Resolve(node.shape);
};

// Numbers of one compute type, in row-major order.
struct Array {
  DType dtype;
  Extents extents;
  Numbers numbers;
};

Extents RowMajorStrides(Span<int64_t> extents);
// Strides that read a tensor of `extents` broadcast to `rank` axes.
Extents BroadcastStrides(Span<int64_t> extents, size_t rank);
// start + coordinates · strides, for each position of `extents` in row-major order.
std::vector<int64_t> Positions(Span<int64_t> extents, Span<int64_t> strides, int64_t start = 0);

// Formulas over `extents`; `results` are the values of ir::Result, if the formula uses it.
Numbers EvaluateFormula(const Call& call, const ir::Expr& formula, const Extents& extents,
                        Span<Number> results = {});
Tensor EvaluateFormulaAs(DType dtype, const Call& call, const ir::Expr& formula,
                         Span<Number> results = {});

Tensor Broadcast(const Call& call);
Tensor Transpose(const Call& call, const ir::TransposeOp& op);
Tensor Slice(const Call& call, const ir::SliceOp& op);
Tensor Concat(const Call& call, const ir::ConcatOp& op);
Tensor Append(const Call& call, const ir::AppendOp& op);

// These give numbers of the node's ir::ResultType, not yet rounded or wrapped to it.
Numbers Compute(const Call& call, const ir::ScatterOp& op);
Numbers Compute(const Call& call, const ir::ReduceOp& op);
Numbers Compute(const Call& call, const ir::PrefixOp& op);
Numbers Compute(const Call& call, const ir::SortOp& op);
Numbers Compute(const Call& call, const ir::SoftmaxOp& op);
Numbers Compute(const Call& call, const ir::NormOp& op);
Numbers Compute(const Call& call, const ir::MatMulOp& op);
Numbers Compute(const Call& call, const ir::AttentionOp& op);
Numbers Compute(const Call& call, const ir::ConvOp& op);
Numbers Compute(const Call& call, const ir::PoolOp& op);
Numbers Compute(const Call& call, const ir::RecurrentOp& op);
Numbers Compute(const Call& call, const ir::GroupedMatMulOp& op);
Numbers Compute(const Call& call, const ir::LinearAttentionOp& op);

void SoftmaxInPlace(Array& x, const ir::SoftmaxOp& op);
// The elements of any numeric tensor as reals, less `zero` broadcast to it.
Array Centered(const Tensor& x, const Tensor& zero);
// Exact sums of integers, from `real` to `integer`.
void RealsToIntegers(Numbers& numbers);

}  // namespace onnxcl::reference
